#pragma once

/* Rouses the thread that owns it. Any thread may call `wake`, and calls may merge. */
struct waker {
    void (*wake)(struct waker *waker);
};
