/*
 * Target statistics: for a column whose values repeat, slots that hold each value's mean target
 * and how common it is. A network learns from them what a postcode or a tariff step is worth.
 *
 * A row's own target must not be in what it shows a network, and nor may the targets that the
 * network is to be validated on. So training rows get these slots anew for each fold, counted from
 * other rows, and only the stored model has them from all.
 */
#ifndef BPN_STATISTICS_H
#define BPN_STATISTICS_H

#include "worker/value_means.h"

/* Adds slots to the encoder for the columns whose values say more than their neighbours do. */
bool bpn_add_statistics(const BpnRows *rows, const BpnSurvey *survey, const BpnHead *head,
                        const BpnHoldout *holdout, BpnEncoder *encoder, BpnStatistics *statistics);

/*
 * For a warm start, whose encoder may have such slots. Rows that are at least half as many as those
 * behind the slots may well be the same ones, so the slots are counted again from them.
 */
bool bpn_recount_statistics(const BpnRows *rows, const BpnSurvey *survey, const BpnHead *head,
                            const BpnHoldout *holdout, BpnEncoder *encoder,
                            BpnStatistics *statistics);

#endif
