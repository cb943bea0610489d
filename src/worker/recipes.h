/* The recipes that each effort tries. docs/options.md lists them, and must change with them. */
#ifndef BPN_RECIPES_H
#define BPN_RECIPES_H

#include "worker/defaults.h"
#include "worker/fit.h"
#include "worker/training.h"

#define BPN_MOST_RECIPES 16

/* Whether a job's recipes may choose, centre and gate the network's inputs. */
bool bpn_shapes_inputs(const BpnTrainRequest *request);

/* The model's bins, of which each recipe sees all or some. */
BpnBinning bpn_binning(const BpnTrainRequest *request);

/*
 * Makes a candidate of each of the effort's recipes, with its options resolved, and returns how
 * many differ. What was asked for holds in all.
 */
int bpn_apply_recipes(const BpnDataShape *data, const BpnOptions *asked, bool shaped,
                      BpnCandidate *candidates);

#endif
