#pragma once

#include <stdbool.h>
#include <stdint.h>

struct tls_config {
    int unused;
};
