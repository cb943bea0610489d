/* Folding: which spellings become one, and which stay apart. */
#include "model/fold.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *claim;
    const char *text;
    const char *folded;
} cases[] = {
    {"the empty text stays empty", "", ""},
    {"case goes, and spaces stay", " Gold ", " gold "},
    {"of ASCII, only the capitals change", "\t09@AZ[`az{\x7f", "\t09@az[`az{\x7f"},
    {"and so it is beside other characters", "\t09@AZ[`az{\x7f\u00c9", "\t09@az[`az{\x7f\u00e9"},
    {"an accent joins its letter", "CAFE\u0301", "caf\u00e9"},
    {"a sharp s is two letters", "Stra\u00dfe", "strasse"},
    {"both small sigmas are one", "\u03a3\u03c2", "\u03c3\u03c3"},
    {"wide letters and ligatures are plain", "\uff21\ufb01", "afi"},
    {"a symbol that stands for capitals is folded too", "\u2122", "tm"},
    {"bytes that are not UTF-8 are refused", "caf\xe9", NULL},
};

int main(void)
{
    int count = sizeof cases / sizeof *cases;
    int failures = 0;

    printf("1..%d\n", count);
    for (int i = 0; i < count; i++) {
        char *folded = bpn_fold(cases[i].text, strlen(cases[i].text));
        bool passed = folded && cases[i].folded ? strcmp(folded, cases[i].folded) == 0
                                                : folded == cases[i].folded;

        printf("%s %d - %s\n", passed ? "ok" : "not ok", i + 1, cases[i].claim);
        failures += !passed;
        free(folded);
    }
    return failures > 0;
}
