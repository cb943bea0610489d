/* Preparing a row in runs gives the bits of preparing each slot by itself. */
#include "model/encoder.h"

#include <stdio.h>
#include <string.h>

#include "model/random.h"
#include "model/reals.h"

#define ENCODERS 2000
#define ROWS 20
#define MOST_SLOTS 90

static uint64_t drawn;

static int below(int count)
{
    return (int)(bpn_random(1, drawn++) % (uint64_t)count);
}

static double around_zero(double reach)
{
    return (2 * bpn_uniform(1, drawn++) - 1) * reach;
}

/* A run ends where the transform changes, and where a value is repeated or passed over. */
static void draw_slots(BpnEncoder *encoder)
{
    static const BpnTransform transforms[] = {BPN_SCALED, BPN_SQUASHED, BPN_IN_RANGE, BPN_CATEGORY};
    int run_length = 1 + below(MOST_SLOTS);
    BpnTransform transform = transforms[below(4)];

    encoder->slot_count = 1 + below(MOST_SLOTS);
    for (int32_t s = 0, value = below(2); s < encoder->slot_count; s++) {
        encoder->slots[s] = (BpnSlot){.value = value,
                                      .transform = transform,
                                      .center = around_zero(3),
                                      .factor = 1.5 + around_zero(1)};
        value += below(run_length) ? 1 : below(3);
        transform = below(run_length) ? transform : transforms[below(4)];
    }
}

static void draw_values(const BpnEncoder *encoder, double *raw)
{
    static const double oddities[] = {NAN, INFINITY, -INFINITY, 1e300, -1e30, -0.0};

    for (const BpnSlot *slot = encoder->slots; slot < encoder->slots + encoder->slot_count;
         slot++) {
        double near_squashing = BPN_SQUASH_START + around_zero(pow(10, -below(9)));
        double z = below(2) ? around_zero(5) : copysign(near_squashing, around_zero(1));

        raw[slot->value] = below(20) ? slot->center + z / slot->factor : oddities[below(6)];
    }
}

static bool agrees(const BpnEncoder *encoder, const double *raw, bool fp64)
{
    double prepared[MOST_SLOTS + 1] = {0};
    double defined[MOST_SLOTS + 1] = {0};

    bpn_prepare_slots(encoder, raw, fp64, prepared);
    for (int32_t s = 0; s < encoder->slot_count; s++)
        bpn_set_real(defined, fp64, s,
                     bpn_slot_value(&encoder->slots[s], raw[encoder->slots[s].value]));
    return memcmp((char *)prepared, (char *)defined, sizeof prepared) == 0;
}

int main(void)
{
    int wrong_rows[2] = {0};
    BpnSlot slots[MOST_SLOTS];
    double raw[2 * MOST_SLOTS] = {0};

    for (int e = 0; e < ENCODERS; e++) {
        BpnEncoder encoder = {.slots = slots};
        BpnArena arena = {0};

        draw_slots(&encoder);
        if (!bpn_derive_inputs(&encoder, &arena))
            return 1;
        for (int r = 0; r < ROWS; r++) {
            draw_values(&encoder, raw);
            for (int fp64 = 0; fp64 < 2; fp64++)
                wrong_rows[fp64] += !agrees(&encoder, raw, fp64);
        }
        bpn_arena_free(&arena);
    }
    puts("1..2");
    for (int fp64 = 0; fp64 < 2; fp64++)
        printf("%s %d - slots in fp%d have their defined bits (%d rows differ)\n",
               wrong_rows[fp64] ? "not ok" : "ok", fp64 + 1, 32 << fp64, wrong_rows[fp64]);
    return wrong_rows[0] + wrong_rows[1] > 0;
}
