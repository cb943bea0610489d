/* The CPU engine's sparse first layer, in each precision. */
#ifndef BPN_CPU_BAGS_H
#define BPN_CPU_BAGS_H

#include "engine/cpu_session.h"

/* Adds to real z[] the tokens of the block's row `place`, which is the part's row `row`. */
void BPN_REAL_NAME(bpn_add_bags)(const CpuPart *part, const CpuMember *member, uint32_t place,
                                 int64_t row, void *z);

/* After a batch's last part, for each member, and then for each slice of each member. */
BpnPoolWork BPN_REAL_NAME(bpn_sort_tokens);
void BPN_REAL_NAME(bpn_update_tokens)(const CpuPart *part, int item);

#endif
