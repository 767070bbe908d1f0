#include "poise_wire.h"

#include <string.h>

enum { END = 0xC0, ESCAPE = 0xDB, ESCAPED_END = 0xDC, ESCAPED_ESCAPE = 0xDD };

/* A byte at a time and without a table, for small processors. */
static uint16_t crc_with(uint16_t crc, uint8_t byte) {
    unsigned top = ((unsigned)crc >> 8) ^ byte;
    top ^= top >> 4;
    return (uint16_t)(((unsigned)crc << 8) ^ (top << 12) ^ (top << 5) ^ top);
}

uint16_t poise_crc(uint16_t crc, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; ++i) {
        crc = crc_with(crc, ((const uint8_t *)bytes)[i]);
    }
    return crc;
}

static poise_result finish(poise_reader *reader, poise_frame *frame) {
    const uint8_t size = reader->size;
    const bool spoilt = reader->spoilt || reader->escaped;
    reader->size = 0;
    reader->spoilt = reader->escaped = false;
    if (!size && !spoilt) {
        return POISE_NOTHING;
    }
    /* The CRC of a message and its own CRC is zero. */
    if (spoilt || size < POISE_HEADER + 2 || reader->crc || reader->bytes[0] != POISE_VERSION) {
        return POISE_CORRUPT;
    }
    frame->kind = reader->bytes[1];
    memcpy(&frame->sequence, reader->bytes + 2, 2);
    memcpy(&frame->time, reader->bytes + 4, 4);
    frame->payload = reader->bytes + POISE_HEADER;
    frame->size = (uint8_t)(size - POISE_HEADER - 2);
    return POISE_FRAME;
}

poise_result poise_read(poise_reader *reader, uint8_t byte, poise_frame *frame) {
    if (byte == END) {
        return finish(reader, frame);
    }
    if (reader->escaped) {
        reader->escaped = false;
        reader->spoilt = reader->spoilt || (byte != ESCAPED_END && byte != ESCAPED_ESCAPE);
        byte = byte == ESCAPED_END ? END : ESCAPE;
    } else if (byte == ESCAPE) {
        reader->escaped = true;
        return POISE_NOTHING;
    }
    if (reader->size < sizeof reader->bytes) {
        reader->crc = crc_with(reader->size ? reader->crc : POISE_CRC_START, byte);
        reader->bytes[reader->size++] = byte;
    } else {
        reader->spoilt = true;
    }
    return POISE_NOTHING;
}

void poise_open(poise_writer *writer, uint8_t kind, uint16_t sequence, uint32_t time) {
    writer->bytes[0] = POISE_VERSION;
    writer->bytes[1] = kind;
    memcpy(writer->bytes + 2, &sequence, 2);
    memcpy(writer->bytes + 4, &time, 4);
    writer->size = POISE_HEADER;
    writer->sent = writer->next = 0;
    writer->crc = POISE_CRC_START;
    writer->busy = true;
    writer->opened = false;
}

void poise_add(poise_writer *writer, const void *bytes, size_t size) {
    const size_t room = (size_t)(POISE_HEADER + POISE_MAX_PAYLOAD - writer->size);
    size = size < room ? size : room;
    if (size) {
        memcpy(writer->bytes + writer->size, bytes, size);
        writer->size = (uint8_t)(writer->size + size);
    }
}

uint8_t poise_next(poise_writer *writer) {
    uint8_t byte = writer->next;
    if (byte) {
        writer->next = 0;
        return byte;
    }
    if (!writer->opened || writer->sent == writer->size + 2) {
        writer->busy = !writer->opened;
        writer->opened = true;
        return END;
    }
    if (writer->sent == writer->size) {
        writer->bytes[writer->size] = (uint8_t)(writer->crc >> 8);
        writer->bytes[writer->size + 1] = (uint8_t)writer->crc;
    }
    byte = writer->bytes[writer->sent++];
    writer->crc = crc_with(writer->crc, byte);
    if (byte == END || byte == ESCAPE) {
        writer->next = byte == END ? ESCAPED_END : ESCAPED_ESCAPE;
        return ESCAPE;
    }
    return byte;
}
