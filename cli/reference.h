/* The parts of the manual that come from the tables in the code. */
#pragma once

#include <stdio.h>

/* `weir --help`. */
void reference_print_help(FILE *out);
