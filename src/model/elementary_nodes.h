/* The exact values from which elementary.h starts its series, each to twice a double's digits. */
#ifndef BPN_ELEMENTARY_NODES_H
#define BPN_ELEMENTARY_NODES_H

#include <stdint.h>

#include "model/wide.h"

/* 2^(j / 32), for j below 32. */
BPN_SHARED BpnWide bpn_exp_node(uint64_t j)
{
    static const BpnWide values[] = {
        {0x1p0, 0},
        {0x1.059b0d3158574p0, 0x1.d73e2a475b465p-55},
        {0x1.0b5586cf9890fp0, 0x1.8a62e4adc610bp-54},
        {0x1.11301d0125b51p0, -0x1.6c51039449b3ap-54},
        {0x1.172b83c7d517bp0, -0x1.19041b9d78a76p-55},
        {0x1.1d4873168b9aap0, 0x1.e016e00a2643cp-54},
        {0x1.2387a6e756238p0, 0x1.9b07eb6c70573p-54},
        {0x1.29e9df51fdee1p0, 0x1.612e8afad1255p-55},
        {0x1.306fe0a31b715p0, 0x1.6f46ad23182e4p-55},
        {0x1.371a7373aa9cbp0, -0x1.63aeabf42eae2p-54},
        {0x1.3dea64c123422p0, 0x1.ada0911f09ebcp-55},
        {0x1.44e086061892dp0, 0x1.89b7a04ef80dp-59},
        {0x1.4bfdad5362a27p0, 0x1.d4397afec42e2p-56},
        {0x1.5342b569d4f82p0, -0x1.07abe1db13cadp-55},
        {0x1.5ab07dd485429p0, 0x1.6324c054647adp-54},
        {0x1.6247eb03a5585p0, -0x1.383c17e40b497p-54},
        {0x1.6a09e667f3bcdp0, -0x1.bdd3413b26456p-54},
        {0x1.71f75e8ec5f74p0, -0x1.16e4786887a99p-55},
        {0x1.7a11473eb0187p0, -0x1.41577ee04992fp-55},
        {0x1.82589994cce13p0, -0x1.d4c1dd41532d8p-54},
        {0x1.8ace5422aa0dbp0, 0x1.6e9f156864b27p-54},
        {0x1.93737b0cdc5e5p0, -0x1.75fc781b57ebcp-57},
        {0x1.9c49182a3f09p0, 0x1.c7c46b071f2bep-56},
        {0x1.a5503b23e255dp0, -0x1.d2f6edb8d41e1p-54},
        {0x1.ae89f995ad3adp0, 0x1.7a1cd345dcc81p-54},
        {0x1.b7f76f2fb5e47p0, -0x1.5584f7e54ac3bp-56},
        {0x1.c199bdd85529cp0, 0x1.11065895048ddp-55},
        {0x1.cb720dcef9069p0, 0x1.503cbd1e949dbp-56},
        {0x1.d5818dcfba487p0, 0x1.2ed02d75b3707p-55},
        {0x1.dfc97337b9b5fp0, -0x1.1a5cd4f184b5cp-54},
        {0x1.ea4afa2a490dap0, -0x1.e9c23179c2893p-54},
        {0x1.f50765b6e454p0, 0x1.9d3e12dd8a18bp-54},
    };

    return bpn_wide(values[j].high, values[j].low);
}

/* sin(j pi / 32), for j up to 16. */
BPN_SHARED BpnWide bpn_sine_node(uint64_t j)
{
    static const BpnWide values[] = {
        {0, 0},
        {0x1.917a6bc29b42cp-4, -0x1.e2718d26ed688p-60},
        {0x1.8f8b83c69a60bp-3, -0x1.26d19b9ff8d82p-57},
        {0x1.294062ed59f06p-2, -0x1.5d28da2c4612dp-56},
        {0x1.87de2a6aea963p-2, -0x1.72cedd3d5a61p-57},
        {0x1.e2b5d3806f63bp-2, 0x1.e0d891d3c6841p-58},
        {0x1.1c73b39ae68c8p-1, 0x1.b25dd267f66p-55},
        {0x1.44cf325091dd6p-1, 0x1.8076a2cfdc6b3p-57},
        {0x1.6a09e667f3bcdp-1, -0x1.bdd3413b26456p-55},
        {0x1.8bc806b151741p-1, -0x1.2c5e12ed1336dp-55},
        {0x1.a9b66290ea1a3p-1, 0x1.9f630e8b6dac8p-60},
        {0x1.c38b2f180bdb1p-1, -0x1.6e0b1757c8d07p-56},
        {0x1.d906bcf328d46p-1, 0x1.457e610231ac2p-56},
        {0x1.e9f4156c62ddap-1, 0x1.760b1e2e3f81ep-55},
        {0x1.f6297cff75cbp-1, 0x1.562172a361fd3p-56},
        {0x1.fd88da3d12526p-1, -0x1.87df6378811c7p-55},
        {0x1p0, 0},
    };

    return bpn_wide(values[j].high, values[j].low);
}

/* erf(j / 8), for j up to 48. */
BPN_SHARED BpnWide bpn_erf_node(uint64_t j)
{
    static const BpnWide values[] = {
        {0, 0},
        {0x1.1f5e1a35c3b89p-3, 0x1.d0b6d6493e0f4p-57},
        {0x1.1af54e232d609p-2, -0x1.bee921fa4172bp-56},
        {0x1.9dd0d2b721f39p-2, -0x1.1671c021d14c4p-56},
        {0x1.0a7ef5c18edd2p-1, 0x1.5e809f1a31a28p-56},
        {0x1.3f196dcd0f135p-1, -0x1.f25f4f6fdf70bp-56},
        {0x1.6c1c9759d0e5fp-1, 0x1.b1432f2cbc455p-55},
        {0x1.91724951b8fc6p-1, -0x1.27912dd352f8bp-55},
        {0x1.af767a741088bp-1, -0x1.c97f778122797p-56},
        {0x1.c6dad2829ec62p-1, -0x1.ab76d4cba3d05p-57},
        {0x1.d8865d98abe01p-1, -0x1.fcec4afb974d9p-55},
        {0x1.e5768c3b4a3fcp-1, 0x1.8b62674f8989p-57},
        {0x1.eea5557137aep-1, -0x1.385e445f2c96dp-55},
        {0x1.f4f693b67bd77p-1, -0x1.3a1ee1406c356p-56},
        {0x1.f92d077f8d56dp-1, 0x1.8b55ef493fce7p-56},
        {0x1.fbe61eef4cf6ap-1, 0x1.15ded88667618p-55},
        {0x1.fd9ae142795e3p-1, 0x1.972801904b9a3p-56},
        {0x1.fea4218d6594ap-1, -0x1.e3333d8f7d98cp-58},
        {0x1.ff404760319b4p-1, 0x1.f142071432025p-56},
        {0x1.ff9960f3eb327p-1, -0x1.08b1ca6e97f8p-56},
        {0x1.ffcaa8f4c9beap-1, 0x1.b0cee160116f9p-55},
        {0x1.ffe514bbdc197p-1, -0x1.cd963345b5c6dp-58},
        {0x1.fff2cfb0453d9p-1, 0x1.9a913686042a3p-55},
        {0x1.fff9ba420e834p-1, 0x1.1379ec5aa630ep-56},
        {0x1.fffd1ac4135f9p-1, 0x1.eeafa1ecd6cefp-55},
        {0x1.fffeb3ebb267bp-1, 0x1.e47f697047cbap-57},
        {0x1.ffff6f9f67e55p-1, 0x1.e1e4483ba034bp-55},
        {0x1.ffffc316d9edp-1, -0x1.8b32f44f46b3bp-55},
        {0x1.ffffe710d565ep-1, 0x1.c9ea52d76dc04p-55},
        {0x1.fffff618c3da6p-1, -0x1.19309ce23aa3ep-58},
        {0x1.fffffc2f171e3p-1, 0x1.85edd0395f475p-55},
        {0x1.fffffe92ced93p-1, -0x1.d2db2ecfe14aep-55},
        {0x1.ffffff7b91176p-1, 0x1.0b2865615db4p-56},
        {0x1.ffffffd169d0cp-1, 0x1.70a2bfb068e6fp-55},
        {0x1.fffffff01a8b6p-1, 0x1.23370eca5ca6ap-60},
        {0x1.fffffffabd229p-1, -0x1.4dbe49bec3ef2p-57},
        {0x1.fffffffe4fa3p-1, 0x1.d166bcb681c7bp-57},
        {0x1.ffffffff79626p-1, 0x1.5fbc52d650a89p-55},
        {0x1.ffffffffd759dp-1, 0x1.f7bee7eb2342p-55},
        {0x1.fffffffff4188p-1, 0x1.7a2cb3d056eacp-55},
        {0x1.fffffffffc9e8p-1, -0x1.a759f7738935fp-56},
        {0x1.ffffffffff11ap-1, -0x1.3eafccbc6e8b7p-56},
        {0x1.ffffffffffc05p-1, 0x1.07ba96a6b2e1ap-55},
        {0x1.ffffffffffef8p-1, 0x1.14be6226402c7p-56},
        {0x1.fffffffffffbep-1, -0x1.182b326b228dcp-55},
        {0x1.ffffffffffffp-1, -0x1.20ef3618f2d54p-56},
        {0x1.ffffffffffffcp-1, 0x1.8115fd1b12786p-56},
        {0x1.fffffffffffffp-1, 0x1.0439397b5f70ap-56},
        {0x1p0, -0x1.8cf81557d20b6p-56},
    };

    return bpn_wide(values[j].high, values[j].low);
}

/* The slope of erf there: 2 exp(-(j / 8)^2) / sqrt(pi). */
BPN_SHARED BpnWide bpn_erf_slope_node(uint64_t j)
{
    static const BpnWide values[] = {
        {0x1.20dd750429b6dp0, 0x1.1ae3a914fed8p-56},
        {0x1.1c62fa1e869b6p0, 0x1.ce6909ad6a1e7p-55},
        {0x1.0f5d1602f7e41p0, -0x1.3e41778d4b1eep-55},
        {0x1.f5f0cdaf15313p-1, 0x1.dff29f5ad8117p-60},
        {0x1.c1efca49a5011p-1, 0x1.4c081d7f495p-55},
        {0x1.86e9694134b9ep-1, -0x1.3bda1314b1d68p-55},
        {0x1.492e42d78d2c5p-1, -0x1.8bd386a7ba3f6p-55},
        {0x1.0cab61f084b93p-1, 0x1.098a511a778e7p-56},
        {0x1.a911f096fbc26p-2, -0x1.086a09f735b33p-56},
        {0x1.45e99bcbb7915p-2, 0x1.7bcd0125a8155p-56},
        {0x1.e4652fadcb6b2p-3, -0x1.e950836901024p-61},
        {0x1.5ce595c455b0ap-3, 0x1.c317415c2c6e1p-59},
        {0x1.e723726b824a9p-4, -0x1.2203197eea764p-59},
        {0x1.499d478bca735p-4, 0x1.31c41d17378e2p-60},
        {0x1.b055303221015p-5, 0x1.cba9ea60ed019p-59},
        {0x1.12ceb37ff9bc3p-5, 0x1.a3b0b09d34761p-59},
        {0x1.529b9e8cf9a1ep-6, 0x1.b47becf12c4e4p-61},
        {0x1.94624e78e0fafp-7, -0x1.41864737c78ffp-61},
        {0x1.d4143a9dfe965p-8, -0x1.6eec3c35c7ed7p-63},
        {0x1.06918b6355624p-8, 0x1.21b463b8e3ap-62},
        {0x1.1d83170fbf6fbp-9, 0x1.ea3671efbb74ap-63},
        {0x1.2ce898809244ep-10, 0x1.092b45493a9e8p-64},
        {0x1.3360ccd23db3ap-11, 0x1.39e15444e9dddp-69},
        {0x1.30538fbb77ecdp-12, 0x1.8c5e8c1b3532fp-69},
        {0x1.2408e9ba3327fp-13, -0x1.7e1d81587040cp-67},
        {0x1.0f9e1b4dd36dfp-14, -0x1.3fedc80d9c7aep-71},
        {0x1.e9b5e8d00ce77p-16, -0x1.cbbe2ecd1cfacp-70},
        {0x1.abe09e9144b5ep-17, 0x1.308300923fe4bp-71},
        {0x1.6a597219a93dap-18, -0x1.cbf8fbc2cd5cdp-72},
        {0x1.296a70f414053p-19, 0x1.036e65808a17dp-74},
        {0x1.d9371e2ff7c35p-21, 0x1.0aed0951e078dp-75},
        {0x1.6ce1aa3fd7bddp-22, 0x1.bf15b0bc56aabp-80},
        {0x1.10b1488aeb235p-23, -0x1.cd75b4828c0cp-81},
        {0x1.8b0cfce0579ep-25, -0x1.e8bad9967ec2cp-79},
        {0x1.155a09065d4f7p-26, -0x1.7c5d6c7140f8p-81},
        {0x1.7974e743dea3dp-28, -0x1.b6101ddd90bdbp-82},
        {0x1.f1e3523b41d7dp-30, -0x1.7303536c50b37p-84},
        {0x1.3e44e45301b92p-31, 0x1.1a5c00d13a5f2p-85},
        {0x1.8a61745ec7d1dp-33, 0x1.9d509f787b50ep-88},
        {0x1.d9a880f306bd8p-35, -0x1.fbec4689ff1dap-94},
        {0x1.13af4f04f9998p-36, -0x1.0532e647cd418p-90},
        {0x1.370ab8327af5ep-38, -0x1.1cdf083ee84bcp-92},
        {0x1.5422ef5d8949dp-40, 0x1.ff6225885735p-96},
        {0x1.68823e52970bep-42, 0x1.24038ae49efbdp-98},
        {0x1.7258610b3b233p-44, -0x1.60bc7761ca394p-101},
        {0x1.70beaf9c7ffb6p-46, -0x1.b0d0718f5cfd3p-103},
        {0x1.63daf8b4b1e0cp-48, 0x1.f38800a69fe98p-105},
        {0x1.4cd9c04158cd7p-50, 0x1.533947579e54dp-104},
        {0x1.2dc119095729fp-52, -0x1.1566d13fe4564p-106},
    };

    return bpn_wide(values[j].high, values[j].low);
}

#endif
