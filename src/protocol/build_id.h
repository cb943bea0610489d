/* Names the sources that a program was built from. Only parts of one build work together. */
#ifndef BPN_BUILD_ID_H
#define BPN_BUILD_ID_H

extern const char bpn_build_id[];

#endif
