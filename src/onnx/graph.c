/* Writes the protocol buffers of an ONNX file directly, since only a few messages are needed. */
#include "onnx/graph.h"

#include <string.h>

#define IR_VERSION 7
#define OPSET 13
#define ML_DOMAIN "ai.onnx.ml"
#define ML_OPSET 2

/* A message's length is known only at its end, so it always takes the five bytes of the longest. */
#define LENGTH_BYTES 5

/* clang-format off */
enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };
enum { MODEL_IR_VERSION = 1, MODEL_PRODUCER = 2, MODEL_GRAPH = 7, MODEL_OPSET = 8,
       MODEL_PROPERTY = 14 };
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { PROPERTY_KEY = 1, PROPERTY_VALUE = 2 };
enum { GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_CONSTANT = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_OPERATOR = 4, NODE_ATTRIBUTE = 5, NODE_DOMAIN = 7 };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_INT = 3, ATTRIBUTE_INTS = 8, ATTRIBUTE_STRINGS = 9,
       ATTRIBUTE_KIND = 20 };
enum { KIND_INT = 2, KIND_INTS = 7, KIND_STRINGS = 8 };
enum { TENSOR_DIMENSION = 1, TENSOR_TYPE = 2, TENSOR_STRING = 6, TENSOR_NAME = 8, TENSOR_DATA = 9 };
enum { VALUE_NAME = 1, VALUE_TYPE = 2, VALUE_MEANING = 3 };
enum { TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE = 2 };
enum { SHAPE_DIMENSION = 1, DIMENSION_SIZE = 1, DIMENSION_NAME = 2 };
/* clang-format on */

static void put_bytes(BpnOnnxGraph *graph, const void *bytes, size_t count)
{
    bpn_code_numbers(&graph->codec, (void *)bytes, (int64_t)count, 1);
}

static void put_varint(BpnOnnxGraph *graph, uint64_t value)
{
    for (; value > 127; value >>= 7)
        put_bytes(graph, &(uint8_t){(uint8_t)(value | 128)}, 1);
    put_bytes(graph, &(uint8_t){(uint8_t)value}, 1);
}

static void put_int(BpnOnnxGraph *graph, int field, int64_t value)
{
    put_varint(graph, (uint64_t)field << 3 | WIRE_VARINT);
    put_varint(graph, (uint64_t)value);
}

static void put_length(BpnOnnxGraph *graph, int field, size_t length)
{
    put_varint(graph, (uint64_t)field << 3 | WIRE_BYTES);
    put_varint(graph, length);
}

static void put_string(BpnOnnxGraph *graph, int field, const char *string)
{
    put_length(graph, field, strlen(string));
    put_bytes(graph, string, strlen(string));
}

/* Returns where the contents start, for end_message. */
static size_t begin_message(BpnOnnxGraph *graph, int field)
{
    put_length(graph, field, UINT32_MAX);
    return graph->codec.position;
}

static void end_message(BpnOnnxGraph *graph, size_t start)
{
    size_t length = graph->codec.position - start;

    for (int b = 0; b < LENGTH_BYTES && graph->codec.output && !graph->codec.failed; b++)
        graph->codec.output[start - LENGTH_BYTES + b] =
            (uint8_t)((length >> 7 * b & 127) | (b < LENGTH_BYTES - 1 ? 128 : 0));
}

static bool is_feature(const BpnModel *model, const char *name)
{
    for (int32_t f = 0; f < model->feature_count; f++)
        if (strcmp(model->features[f].name, name) == 0)
            return true;
    return false;
}

/* A name of ours gives way to a column that has it. */
static void put_own_name(BpnOnnxGraph *graph, int field, const char *wanted)
{
    char name[64];

    snprintf(name, sizeof name, "%s", wanted);
    for (int n = 1; is_feature(graph->model, name); n++)
        snprintf(name, sizeof name, "%s_%d", wanted, n);
    put_string(graph, field, name);
}

static void put_name(BpnOnnxGraph *graph, int field, BpnTensor tensor)
{
    char name[16];

    if (tensor < graph->model->feature_count) {
        put_string(graph, field, graph->model->features[tensor].name);
        return;
    }
    snprintf(name, sizeof name, "t%d", tensor);
    put_own_name(graph, field, name);
}

BpnOnnxGraph bpn_onnx_begin(const BpnModel *model, uint8_t *bytes, size_t size)
{
    BpnOnnxGraph graph = {.codec = {.output = bytes, .size = size},
                          .model = model,
                          .next_tensor = model->feature_count};

    put_int(&graph, MODEL_IR_VERSION, IR_VERSION);
    put_string(&graph, MODEL_PRODUCER, "bpn");
    graph.start = begin_message(&graph, MODEL_GRAPH);
    put_string(&graph, GRAPH_NAME, "bpn");
    return graph;
}

static void put_opset(BpnOnnxGraph *graph, const char *domain, int version)
{
    size_t opset = begin_message(graph, MODEL_OPSET);

    put_string(graph, OPSET_DOMAIN, domain);
    put_int(graph, OPSET_VERSION, version);
    end_message(graph, opset);
}

size_t bpn_onnx_end(BpnOnnxGraph *graph)
{
    end_message(graph, graph->start);
    put_opset(graph, "", OPSET);
    if (graph->uses_ml_operators)
        put_opset(graph, ML_DOMAIN, ML_OPSET);

    size_t property = begin_message(graph, MODEL_PROPERTY);

    put_string(graph, PROPERTY_KEY, "summary");
    put_string(graph, PROPERTY_VALUE, graph->model->summary);
    end_message(graph, property);
    return graph->codec.position;
}

static void put_type(BpnOnnxGraph *graph, BpnOnnxType type, int64_t width)
{
    size_t whole = begin_message(graph, VALUE_TYPE);
    size_t tensor = begin_message(graph, TYPE_TENSOR);

    put_int(graph, TYPE_ELEMENT, type);

    size_t shape = begin_message(graph, TYPE_SHAPE);
    size_t dimension = begin_message(graph, SHAPE_DIMENSION);

    put_string(graph, DIMENSION_NAME, "rows");
    end_message(graph, dimension);
    if (width > 0) {
        dimension = begin_message(graph, SHAPE_DIMENSION);
        put_int(graph, DIMENSION_SIZE, width);
        end_message(graph, dimension);
    }
    end_message(graph, shape);
    end_message(graph, tensor);
    end_message(graph, whole);
}

void bpn_onnx_input(BpnOnnxGraph *graph, BpnTensor feature, BpnOnnxType type, int64_t width,
                    const char *meaning)
{
    size_t input = begin_message(graph, GRAPH_INPUT);

    put_name(graph, VALUE_NAME, feature);
    put_type(graph, type, width);
    put_string(graph, VALUE_MEANING, meaning);
    end_message(graph, input);
}

void bpn_onnx_output(BpnOnnxGraph *graph, BpnTensor tensor, const char *name, BpnOnnxType type,
                     int64_t width)
{
    size_t message = begin_message(graph, GRAPH_NODE);

    put_string(graph, NODE_OPERATOR, "Identity");
    put_name(graph, NODE_INPUT, tensor);
    put_own_name(graph, NODE_OUTPUT, name);
    end_message(graph, message);
    message = begin_message(graph, GRAPH_OUTPUT);
    put_own_name(graph, VALUE_NAME, name);
    put_type(graph, type, width);
    end_message(graph, message);
}

static size_t type_size(BpnOnnxType type)
{
    return type == BPN_ONNX_FLOAT ? 4 : 8;
}

/* A dimension of 0 is left out. The caller adds the values. */
static size_t begin_constant(BpnOnnxGraph *graph, BpnTensor tensor, BpnOnnxType type, int64_t rows,
                             int64_t columns)
{
    size_t constant = begin_message(graph, GRAPH_CONSTANT);

    put_name(graph, TENSOR_NAME, tensor);
    put_int(graph, TENSOR_TYPE, type);
    if (rows > 0)
        put_int(graph, TENSOR_DIMENSION, rows);
    if (columns > 0)
        put_int(graph, TENSOR_DIMENSION, columns);
    if (type != BPN_ONNX_STRING)
        put_length(graph, TENSOR_DATA, BPN_MAX(rows, 1) * BPN_MAX(columns, 1) * type_size(type));
    return constant;
}

static void put_number(BpnOnnxGraph *graph, BpnOnnxType type, double value)
{
    if (type == BPN_ONNX_INT64)
        bpn_code_int64(&graph->codec, (int64_t)value, INT64_MIN, INT64_MAX);
    else if (type == BPN_ONNX_FLOAT)
        bpn_code_numbers(&graph->codec, &(float){(float)value}, 1, sizeof(float));
    else
        bpn_code_double(&graph->codec, value);
}

void bpn_onnx_default(BpnOnnxGraph *graph, BpnTensor feature, BpnOnnxType type, int64_t width)
{
    size_t constant = begin_constant(graph, feature, type, 1, width);

    for (int64_t i = 0; i < BPN_MAX(width, 1); i++)
        if (type == BPN_ONNX_STRING)
            put_string(graph, TENSOR_STRING, "");
        else
            put_number(graph, type, NAN);
    end_message(graph, constant);
}

BpnTensor bpn_onnx_scalar(BpnOnnxGraph *graph, BpnOnnxType type, double value)
{
    size_t constant = begin_constant(graph, graph->next_tensor, type, 0, 0);

    put_number(graph, type, value);
    end_message(graph, constant);
    return graph->next_tensor++;
}

BpnTensor bpn_onnx_vector(BpnOnnxGraph *graph, BpnOnnxType type, const double *values,
                          int64_t count)
{
    size_t constant = begin_constant(graph, graph->next_tensor, type, 0, count);

    for (int64_t i = 0; i < count; i++)
        put_number(graph, type, values[i]);
    end_message(graph, constant);
    return graph->next_tensor++;
}

BpnTensor bpn_onnx_strings(BpnOnnxGraph *graph, char *const *strings, int64_t count)
{
    size_t constant = begin_constant(graph, graph->next_tensor, BPN_ONNX_STRING, 0, count);

    for (int64_t i = 0; i < count; i++)
        put_string(graph, TENSOR_STRING, strings[i]);
    end_message(graph, constant);
    return graph->next_tensor++;
}

BpnTensor bpn_onnx_matrix(BpnOnnxGraph *graph, BpnOnnxType type, const void *values, int64_t rows,
                          int64_t columns)
{
    size_t constant = begin_constant(graph, graph->next_tensor, type, rows, columns);

    bpn_code_numbers(&graph->codec, (void *)values, BPN_MAX(rows, 1) * columns, type_size(type));
    end_message(graph, constant);
    return graph->next_tensor++;
}

static size_t begin_node(BpnOnnxGraph *graph, const char *operator_name, const BpnTensor *inputs,
                         int32_t count)
{
    size_t node = begin_message(graph, GRAPH_NODE);

    put_string(graph, NODE_OPERATOR, operator_name);
    for (int32_t i = 0; i < count; i++)
        put_name(graph, NODE_INPUT, inputs[i]);
    put_name(graph, NODE_OUTPUT, graph->next_tensor);
    return node;
}

static size_t begin_attribute(BpnOnnxGraph *graph, const char *name, int kind)
{
    size_t attribute = begin_message(graph, NODE_ATTRIBUTE);

    put_string(graph, ATTRIBUTE_NAME, name);
    put_int(graph, ATTRIBUTE_KIND, kind);
    return attribute;
}

static void put_attribute(BpnOnnxGraph *graph, BpnOnnxAttribute attribute)
{
    size_t message = begin_attribute(graph, attribute.name, KIND_INT);

    put_int(graph, ATTRIBUTE_INT, attribute.value);
    end_message(graph, message);
}

BpnTensor bpn_onnx_node(BpnOnnxGraph *graph, const char *operator_name, BpnOnnxAttribute attribute,
                        const BpnTensor *inputs, int32_t count)
{
    size_t node = begin_node(graph, operator_name, inputs, count);

    if (attribute.name)
        put_attribute(graph, attribute);
    end_message(graph, node);
    return graph->next_tensor++;
}

BpnTensor bpn_onnx_positions(BpnOnnxGraph *graph, BpnTensor strings, const char *const *keys,
                             int32_t count)
{
    size_t node = begin_node(graph, "LabelEncoder", &strings, 1);
    size_t attribute = begin_attribute(graph, "keys_strings", KIND_STRINGS);

    for (int32_t k = 0; k < count; k++)
        put_string(graph, ATTRIBUTE_STRINGS, keys[k]);
    end_message(graph, attribute);
    attribute = begin_attribute(graph, "values_int64s", KIND_INTS);
    for (int32_t k = 0; k < count; k++)
        put_int(graph, ATTRIBUTE_INTS, k);
    end_message(graph, attribute);
    put_attribute(graph, (BpnOnnxAttribute){"default_int64", count});
    put_string(graph, NODE_DOMAIN, ML_DOMAIN);
    end_message(graph, node);
    graph->uses_ml_operators = true;
    return graph->next_tensor++;
}
