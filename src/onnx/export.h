/* What the stages of an export share: its state, and short names for common nodes. */
#ifndef BPN_ONNX_EXPORT_H
#define BPN_ONNX_EXPORT_H

#include "onnx/graph.h"

typedef struct Export {
    BpnOnnxGraph graph;
    const BpnPredictor *predictor;
    BpnOnnxType real;

    /* Room for the constants of one step. */
    double *places;
    double *first;
    double *second;
    double *third;
    const char **keys;
    BpnTensor *tensors;
} Export;

#define NODE(...) BPN_ONNX(&out->graph, __VA_ARGS__)
#define NODE_WITH(...) BPN_ONNX_WITH(&out->graph, __VA_ARGS__)

static inline BpnTensor number(Export *out, double value)
{
    return bpn_onnx_scalar(&out->graph, BPN_ONNX_DOUBLE, value);
}

static inline BpnTensor numbers(Export *out, const double *values, int64_t count)
{
    return bpn_onnx_vector(&out->graph, BPN_ONNX_DOUBLE, values, count);
}

static inline BpnTensor integers(Export *out, const double *values, int64_t count)
{
    return bpn_onnx_vector(&out->graph, BPN_ONNX_INT64, values, count);
}

static inline BpnTensor cast(Export *out, BpnTensor x, BpnOnnxType type)
{
    return NODE_WITH("Cast", "to", type, x);
}

static inline BpnTensor pick_columns(Export *out, BpnTensor x, int64_t count)
{
    return NODE_WITH("Gather", "axis", 1, x, integers(out, out->places, count));
}

static inline BpnTensor join_columns(Export *out, const BpnTensor *parts, int32_t count)
{
    return bpn_onnx_node(&out->graph, "Concat", (BpnOnnxAttribute){"axis", 1}, parts, count);
}

static inline BpnTensor real_number(Export *out, double value)
{
    return bpn_onnx_scalar(&out->graph, out->real, value);
}

#endif
