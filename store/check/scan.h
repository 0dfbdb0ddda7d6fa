/* Verifies the checksums of files, whether or not anything still needs their bytes. */
#pragma once

#include "store/blocks/segments.h"
#include "store/check/findings.h"
#include "store/inventory.h"

/* `named` holds those of the checkpoint. With NULL, every byte of every segment counts. */
void scan_segments(struct disk *disk, const struct inventory *inventory, struct segments *named,
                   struct findings *findings);

/* The records before position `to`; with UINT64_MAX, all. */
void scan_log(struct disk *disk, const struct inventory *inventory, uint64_t to,
              struct findings *findings);

/* Every file, without loading anything. */
void scan_folder(struct disk *disk, const struct inventory *inventory, struct findings *findings);
