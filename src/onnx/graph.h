/*
 * Writes an ONNX file as a stream: each call adds a constant or a node, and returns its tensor.
 * Field numbers and enumerations are those of onnx.proto.
 */
#ifndef BPN_ONNX_GRAPH_H
#define BPN_ONNX_GRAPH_H

#include "model/model.h"

typedef enum BpnOnnxType {
    BPN_ONNX_FLOAT = 1,
    BPN_ONNX_INT64 = 7,
    BPN_ONNX_STRING = 8,
    BPN_ONNX_DOUBLE = 11
} BpnOnnxType;

/* The first tensors are the model's features, by their positions. */
typedef int32_t BpnTensor;

/* What stands for each label of a categorical feature in its input: one of the two is set. */
typedef struct BpnOnnxLabels {
    char **strings;
    double *numbers;
} BpnOnnxLabels;

typedef struct BpnOnnxGraph {
    BpnCodec codec; /* with no output, it measures */
    const BpnModel *model;
    BpnTensor next_tensor;
    size_t start;
    bool uses_ml_operators;
} BpnOnnxGraph;

BpnOnnxGraph bpn_onnx_begin(const BpnModel *model, uint8_t *bytes, size_t size);
/* Returns the size of the file. */
size_t bpn_onnx_end(BpnOnnxGraph *graph);

/* Rows of `width` values, or of one without that dimension if `width` is 0. */
void bpn_onnx_input(BpnOnnxGraph *graph, BpnTensor feature, BpnOnnxType type, int64_t width,
                    const char *meaning);
void bpn_onnx_output(BpnOnnxGraph *graph, BpnTensor tensor, const char *name, BpnOnnxType type,
                     int64_t width);
/* Makes an input optional. */
void bpn_onnx_default(BpnOnnxGraph *graph, BpnTensor feature, BpnOnnxType type, int64_t width);

BpnTensor bpn_onnx_scalar(BpnOnnxGraph *graph, BpnOnnxType type, double value);
BpnTensor bpn_onnx_vector(BpnOnnxGraph *graph, BpnOnnxType type, const double *values,
                          int64_t count);
BpnTensor bpn_onnx_strings(BpnOnnxGraph *graph, char *const *strings, int64_t count);
/* Of values that have the type already. With 0 `rows` it is a vector. */
BpnTensor bpn_onnx_matrix(BpnOnnxGraph *graph, BpnOnnxType type, const void *values, int64_t rows,
                          int64_t columns);

/* An attribute of a node, which it lacks if the name is NULL. */
typedef struct BpnOnnxAttribute {
    const char *name;
    int64_t value;
} BpnOnnxAttribute;

BpnTensor bpn_onnx_node(BpnOnnxGraph *graph, const char *operator_name, BpnOnnxAttribute attribute,
                        const BpnTensor *inputs, int32_t count);

#define BPN_ONNX_WITH(graph, operator_name, attribute, value, ...)                                 \
    bpn_onnx_node(graph, operator_name, (BpnOnnxAttribute){attribute, value},                      \
                  (BpnTensor[]){__VA_ARGS__},                                                      \
                  sizeof((BpnTensor[]){__VA_ARGS__}) / sizeof(BpnTensor))
#define BPN_ONNX(graph, operator_name, ...)                                                        \
    BPN_ONNX_WITH(graph, operator_name, NULL, 0, __VA_ARGS__)

/* Maps strings to int64: each key to its position, and any other to `count`. */
BpnTensor bpn_onnx_positions(BpnOnnxGraph *graph, BpnTensor strings, const char *const *keys,
                             int32_t count);

#endif
