#pragma once

#include <stdbool.h>
#include <stdint.h>

struct access_config {
    int unused;
};
