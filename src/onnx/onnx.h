/* A whole model as an ONNX file, from its columns to its answers (docs/onnx.md). */
#ifndef BPN_ONNX_H
#define BPN_ONNX_H

#include "onnx/graph.h"

/* The first feature that a file cannot read as bpn does, or NULL. */
const BpnColumn *bpn_feature_beyond_onnx(const BpnModel *model);

/*
 * Returns the file's size, or 0 if memory runs out. Unless `bytes` is NULL, writes it. `labels` has
 * an entry for each feature.
 */
size_t bpn_write_onnx(const BpnModel *model, const BpnOnnxLabels *labels, BpnArena *arena,
                      uint8_t *bytes, size_t size);

#endif
