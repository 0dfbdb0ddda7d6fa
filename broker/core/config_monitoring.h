#pragma once

#include <stdbool.h>
#include <stdint.h>

struct monitoring_config {
    int unused;
};
