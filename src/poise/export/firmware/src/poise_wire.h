/* Frames on a serial line, taken in and given out a byte at a time.
 *
 * A frame is a version, a kind, a 16-bit sequence number, a 32-bit time, a payload and a CRC-16.
 * It stands between two END bytes, and is escaped as in SLIP.
 */
#ifndef POISE_WIRE_H
#define POISE_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Numbers are copied to the wire as they lie in memory, which must be little-endian."
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define POISE_VERSION 1
#define POISE_HEADER 8
#define POISE_MAX_PAYLOAD 124
#define POISE_CRC_START 0xFFFFu

typedef struct {
    uint8_t kind, size;
    uint16_t sequence;
    uint32_t time;
    const uint8_t *payload; /* valid until the reader's next byte */
} poise_frame;

/* Both start as zeros. */
typedef struct {
    uint8_t bytes[POISE_HEADER + POISE_MAX_PAYLOAD + 2], size;
    uint16_t crc;
    bool escaped, spoilt;
} poise_reader;

typedef struct {
    uint8_t bytes[POISE_HEADER + POISE_MAX_PAYLOAD + 2], size, sent, next;
    uint16_t crc;
    bool busy, opened;
} poise_writer;

typedef enum { POISE_NOTHING, POISE_FRAME, POISE_CORRUPT } poise_result;

/* CRC-16/CCITT-FALSE, carried on over more bytes. */
uint16_t poise_crc(uint16_t crc, const void *bytes, size_t size);

poise_result poise_read(poise_reader *reader, uint8_t byte, poise_frame *frame);

/* Begin a frame, which needs the writer not to be busy, and add to its payload. What does not fit
 * is left out. */
void poise_open(poise_writer *writer, uint8_t kind, uint16_t sequence, uint32_t time);
void poise_add(poise_writer *writer, const void *bytes, size_t size);

/* The next byte for the line, while the writer is busy. */
uint8_t poise_next(poise_writer *writer);

#ifdef __cplusplus
}
#endif

#endif
