/* Tells a power cut that may have lost committed data from a crash of the process, which cannot.
 *
 * While commits do not wait for a sync, the folder holds an empty file named after the present boot
 * of the machine. To find one from another boot is to know that such a run never ended cleanly. */
#pragma once

#include "store/base/disk.h"

/* Durable once it returns true. */
bool boot_marker_place(struct disk *disk, const char *boot_id, struct error *error);

/* A marker that stays only costs readers a needless reset, so these ignore failures. */
void boot_marker_remove(struct disk *disk, const char *boot_id);
void boot_markers_remove_foreign(struct disk *disk, const char *boot_id);

/* Sets `*found` if there is one from another boot. */
bool boot_markers_find_foreign(struct disk *disk, const char *boot_id, bool *found,
                               struct error *error);
