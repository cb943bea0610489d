/* The part of an ONNX graph that turns a model's columns into its networks' inputs. */
#ifndef BPN_ONNX_ENCODING_H
#define BPN_ONNX_ENCODING_H

#include "onnx/export.h"

/* The most constants that one step needs room for. */
int64_t bpn_onnx_longest_list(const BpnModel *model);

/* Declares the inputs, and joins those that are used. Fills in where each one's values start. */
BpnTensor bpn_onnx_read_features(Export *out, const BpnOnnxLabels *labels, int32_t *starts);

/* Returns the slots, grouped by transform, and fills in where each one is. */
BpnTensor bpn_onnx_prepare_slots(Export *out, BpnTensor raw, const int32_t *starts,
                                 int32_t *positions);

BpnTensor bpn_onnx_expand_slots(Export *out, BpnTensor slots, const int32_t *positions);

#endif
