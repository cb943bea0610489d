/* conda's PostgreSQL 18 was configured with an old glibc, and asks for this part of locale.h. */
#include <locale.h>
