/* Each line of input is bytes in hex. The answer is the frames in them, written out again, and the
 * number that were corrupt. */
#include <stdio.h>
#include <stdlib.h>

#include "poise_wire.h"

int main(void) {
    static char text[1 << 16];
    while (fgets(text, sizeof text, stdin)) {
        poise_reader reader = {0};
        poise_writer writer = {0};
        poise_frame frame;
        int corrupt = 0;
        putchar('x');
        for (const char *next = text; *next != '\n'; next += 2) {
            const char digits[] = {next[0], next[1], 0};
            const poise_result result = poise_read(&reader, strtol(digits, NULL, 16), &frame);
            corrupt += result == POISE_CORRUPT;
            if (result == POISE_FRAME) {
                poise_open(&writer, frame.kind, frame.sequence, frame.time);
                poise_add(&writer, frame.payload, frame.size);
                while (writer.busy) {
                    printf("%02x", poise_next(&writer));
                }
            }
        }
        printf(" %d\n", corrupt);
        fflush(stdout);
    }
    return 0;
}
