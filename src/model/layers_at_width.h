/*
 * A dense layer's sums at one vector width. layers.real.c includes this once for each, after it has
 * defined VECTOR_BYTES, TARGET (the attribute that allows such vectors), and AT_WIDTH for names.
 */
#define LANES (VECTOR_BYTES / (int)sizeof(real))
#define GROUP_VECTORS (VECTOR_BYTES == 64 ? 1 : VECTOR_BYTES == 32 ? 2 : 4)
/* As many vectors of sums as the registers hold: for one row, and for each row of a tile. */
#define ROW_VECTORS (VECTOR_BYTES == 64 ? 4 : 8)
#define TILE_VECTORS (VECTOR_BYTES == 64 ? 4 : 2)
#define Vector AT_WIDTH(Vector)

typedef real Vector __attribute__((vector_size(VECTOR_BYTES), may_alias));

/* `vectors` and `stride`, the panel's width, are constants at each call. */
TARGET BPN_SHARED void AT_WIDTH(sum_row)(const real *columns, int64_t stride, int vectors,
                                         int32_t inputs, const BpnTerms *terms, int64_t r, real *z)
{
    const int32_t *rows = terms->table_rows + r * terms->stride;
    const real *values = (const real *)terms->values + r * terms->stride;
    int32_t count = terms->counts[r];
    Vector sums[ROW_VECTORS];

    BPN_UNROLL
    for (int v = 0; v < vectors; v++)
        sums[v] = ((const Vector *)(columns + inputs * stride))[v];
    for (int32_t t = 0; t < count; t++) {
        const Vector *entries = (const Vector *)(columns + rows[t] * stride);

        BPN_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] += values[t] * entries[v];
    }
    BPN_UNROLL
    for (int v = 0; v < vectors; v++)
        ((Vector *)z)[v] = sums[v];
}

/* Rows that skip no input share each load from a wide panel. */
TARGET BPN_SHARED void AT_WIDTH(sum_tile)(const real *columns, int64_t inputs,
                                          const BpnTerms *terms, int64_t first, real *z,
                                          int64_t z_stride)
{
    const real *values = (const real *)terms->values + first * terms->stride;
    Vector sums[TILE_ROWS * TILE_VECTORS];

    BPN_UNROLL
    for (int s = 0; s < TILE_ROWS * TILE_VECTORS; s++)
        sums[s] = ((const Vector *)(columns + inputs * BPN_WIDE))[s % TILE_VECTORS];
    for (int64_t i = 0; i < inputs; i++) {
        const Vector *entries = (const Vector *)(columns + i * BPN_WIDE);

        BPN_UNROLL
        for (int s = 0; s < TILE_ROWS * TILE_VECTORS; s++)
            sums[s] += values[s / TILE_VECTORS * terms->stride + i] * entries[s % TILE_VECTORS];
    }
    BPN_UNROLL
    for (int s = 0; s < TILE_ROWS * TILE_VECTORS; s++)
        ((Vector *)(z + s / TILE_VECTORS * z_stride))[s % TILE_VECTORS] = sums[s];
}

TARGET BPN_SHARED void AT_WIDTH(sum_wide_panel)(const real *panel, int32_t inputs,
                                                const BpnTerms *terms, const BpnLayerValues *block,
                                                real *z)
{
    for (int64_t r = 0; r < block->count;) {
        if (starts_tile(terms, r, block->count, inputs)) {
            for (int u = 0; u < BPN_WIDE; u += TILE_VECTORS * LANES)
                AT_WIDTH(sum_tile)
            (panel + u, inputs, terms, r, z + r * block->stride + u, block->stride);
            r += TILE_ROWS;
        } else {
            for (int u = 0; u < BPN_WIDE; u += ROW_VECTORS * LANES)
                AT_WIDTH(sum_row)
            (panel + u, BPN_WIDE, ROW_VECTORS, inputs, terms, r, z + r * block->stride + u);
            r++;
        }
    }
}

TARGET static void AT_WIDTH(sum_terms)(const BpnLayer *layer, const void *table,
                                       const BpnTerms *terms, const BpnLayerValues *block)
{
    int64_t columns = bpn_padded(layer->units, BPN_GROUP);
    int32_t inputs = layer->inputs;
    const real *entries = table;
    real *z = block->values;
    int64_t u = 0;

    for (; u + BPN_WIDE <= columns; u += BPN_WIDE)
        AT_WIDTH(sum_wide_panel)(entries + u * (inputs + 1), inputs, terms, block, z + u);
    for (; u < columns; u += BPN_GROUP)
        for (int64_t r = 0; r < block->count; r++)
            AT_WIDTH(sum_row)
    (entries + u * (inputs + 1), BPN_GROUP, GROUP_VECTORS, inputs, terms, r,
     z + r * block->stride + u);
}

TARGET static void AT_WIDTH(activate)(const BpnLayer *layer, const BpnLayerValues *z)
{
    activate(layer, z, LANES);
}

#undef Vector
#undef TILE_VECTORS
#undef ROW_VECTORS
#undef GROUP_VECTORS
#undef LANES
#undef AT_WIDTH
#undef TARGET
#undef VECTOR_BYTES
