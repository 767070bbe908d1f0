/* Times are compared by their differences, which stay right when the clock wraps around. */
#include "poise_board.h"

#include <string.h>

#include "poise_report.h"

enum { HELLO = 'h', PING = 'p', ARM = 'a', ORDERS = 'o', DISARM = 'd', CALIBRATE = 'c' };
enum { STORED_VERSION = 1, BYTES_A_POLL = 64 };

static bool all_finite(const void *floats, uint8_t count) {
    for (uint8_t i = 0; i < count; ++i) {
        uint32_t bits;
        memcpy(&bits, (const char *)floats + 4 * i, 4);
        if ((bits & 0x7f800000UL) == 0x7f800000UL) {
            return false;
        }
    }
    return true;
}

static bool armed(const poise_board *board) { return board->state >= POISE_ARMED; }

static bool reached(uint32_t now, uint32_t time) { return now - time < 0x80000000UL; }

static void stop(poise_board *board, uint8_t reason) {
    board->job.safe();
    board->state = POISE_DISARMED;
    board->reason = reason;
    board->ordered = false;
    board->stopped = board->port.microseconds();
    board->owes_status = true;
}

/* The names are under the checksum, so that another sketch's calibration is not taken for ours. */
static uint16_t stored_crc(const poise_job *job, const uint8_t *bytes) {
    const char *names = job->calibration_names;
    const uint16_t crc = poise_crc(POISE_CRC_START, names, strlen(names));
    return poise_crc(crc, bytes, 1 + 4u * job->calibration_size);
}

static void load_calibration(poise_board *board) {
    const uint8_t size = (uint8_t)(4 * board->job.calibration_size);
    uint8_t bytes[POISE_STORED_BYTES];
    uint16_t crc;
    if (size && board->port.load) {
        board->port.load(bytes, (uint8_t)(size + 3));
        memcpy(&crc, bytes + 1 + size, 2);
        board->stored = bytes[0] == STORED_VERSION && crc == stored_crc(&board->job, bytes);
        if (board->stored) {
            memcpy(board->job.calibration, bytes + 1, size);
        }
    }
}

static void calibrate(poise_board *board, const uint8_t *values, uint8_t size) {
    uint8_t bytes[POISE_STORED_BYTES] = {STORED_VERSION};
    if (size && !armed(board) && all_finite(values, size / 4)) {
        memcpy(board->job.calibration, values, size);
        memcpy(bytes + 1, values, size);
        const uint16_t crc = stored_crc(&board->job, bytes);
        memcpy(bytes + 1 + size, &crc, 2);
        if (board->port.store) {
            board->port.store(bytes, (uint8_t)(size + 3));
            load_calibration(board);
        }
    }
    board->owes_calibration = true;
}

static void arm(poise_board *board, const uint8_t *payload) {
    const poise_job *job = &board->job;
    uint32_t fingerprint, period;
    memcpy(&fingerprint, payload, 4);
    memcpy(&period, payload + 4, 4);
    if (board->unfit) {
        stop(board, board->unfit);
    } else if (fingerprint != job->fingerprint) {
        stop(board, POISE_WRONG_CONTROLLER);
    } else if (period != job->period || (job->start && !job->start((float)period * 1e-6f))) {
        stop(board, POISE_WRONG_PERIOD);
    } else if (!all_finite(job->calibration, job->calibration_size)) {
        stop(board, POISE_UNCALIBRATED);
    } else {
        board->state = payload[8] ? POISE_SHADOW : POISE_ARMED;
        board->fed = board->heard;
    }
}

static void take_orders(poise_board *board, const uint8_t *payload) {
    float *orders = board->row + board->job.readings;
    if (!all_finite(payload, board->job.orders)) {
        stop(board, POISE_IMPOSSIBLE);
        return;
    }
    memcpy(orders, payload, 4u * board->job.orders);
    board->ordered = true;
    board->fed = board->heard;
    if (!board->job.decide && board->state == POISE_ARMED) {
        board->job.act(orders);
    }
}

static int payload_size(const poise_job *job, uint8_t kind) {
    switch (kind) {
    case HELLO:
    case PING:
    case DISARM: return 0;
    case ARM: return 9;
    case ORDERS: return 4 * job->orders;
    case CALIBRATE: return 4 * job->calibration_size;
    default: return -1;
    }
}

/* A host's frame carries the newest of the board's times that the host had seen. */
static bool is_late(const poise_board *board, const poise_frame *frame, uint32_t now) {
    const uint32_t age = now - frame->time;
    if (frame->kind == ARM && age > now - board->stopped) {
        return true; /* it was sent without knowing of the last stop */
    }
    return frame->kind != DISARM && age > board->job.timeout;
}

static void obey(poise_board *board, const poise_frame *frame) {
    const uint32_t now = board->port.microseconds();
    const bool booted = board->state == POISE_BOOTED;
    if (frame->size != payload_size(&board->job, frame->kind)) {
        ++board->corrupt;
    } else if (!booted && (uint16_t)(board->accepted - frame->sequence) < 0x8000u) {
        ++board->repeated;
    } else if (is_late(board, frame, now) || (booted && frame->kind != HELLO)) {
        ++board->late;
    } else {
        board->accepted = frame->sequence;
        board->heard = now;
        board->owes_status = board->owes_status || frame->kind != ORDERS;
        if (frame->kind == HELLO) {
            board->owes_description = board->owes_calibration = true;
            board->corrupt = board->repeated = board->late = board->log.rows = 0;
            board->steps = board->slowest = 0;
            stop(board, board->unfit);
        } else if (frame->kind == CALIBRATE) {
            calibrate(board, frame->payload, frame->size);
        } else if (frame->kind == ARM && !armed(board)) {
            arm(board, frame->payload);
        } else if (frame->kind == ORDERS && armed(board)) {
            take_orders(board, frame->payload);
        } else if (frame->kind == DISARM && armed(board)) {
            stop(board, POISE_ASKED);
        }
    }
}

static void step(poise_board *board) {
    const poise_job *job = &board->job;
    float *orders = board->row + job->readings, *commands = orders + job->orders;
    board->trusted = !job->sense || job->sense(board->row);
    board->owes_status = board->owes_status || !job->decide;
    if (board->ordered && !board->trusted) {
        stop(board, POISE_LOST);
    }
    if (!board->ordered || !job->decide) {
        return;
    }
    const bool sound = job->decide(orders, commands, board->state == POISE_SHADOW);
    const uint32_t taken = board->port.microseconds() - board->deadline;
    board->slowest = taken > board->slowest ? taken : board->slowest;
    if (!sound || taken > job->period) {
        stop(board, sound ? POISE_OVERRUN : POISE_IMPOSSIBLE);
        return;
    }
    if (board->state == POISE_ARMED) {
        job->act(commands);
    }
    ++board->steps;
    poise_log_row(board);
}

/* Up to a byte each way. Returns whether there was any. */
static bool exchange(poise_board *board) {
    const int byte = board->port.receive();
    const bool sending = board->writer.busy && board->port.can_send();
    poise_frame frame;
    if (sending) {
        board->port.send(poise_next(&board->writer));
    }
    if (byte >= 0) {
        const poise_result result = poise_read(&board->reader, (uint8_t)byte, &frame);
        if (result == POISE_FRAME) {
            obey(board, &frame);
        } else if (result == POISE_CORRUPT) {
            ++board->corrupt;
        }
    }
    return sending || byte >= 0;
}

void poise_poll(poise_board *board) {
    uint32_t now = board->port.microseconds();
    if (armed(board) && now - board->fed > board->job.timeout) {
        stop(board, POISE_WATCHDOG);
    } else if (now - board->stopped > board->job.timeout) {
        board->stopped = now - board->job.timeout; /* or it would come round again */
    }
    if (reached(now, board->deadline)) {
        step(board);
        do { /* Deadlines are absolute, and one that was missed is not caught up. */
            board->deadline += board->job.period;
            ++board->tick;
        } while (reached(now, board->deadline));
    }
    if (!board->writer.busy) {
        poise_compose(board, board->port.microseconds());
    }
    for (uint8_t i = 0; i < BYTES_A_POLL && exchange(board); ++i) {
        if (reached(board->port.microseconds(), board->deadline)) {
            break;
        }
    }
}

void poise_begin(poise_board *board, const poise_port *port, const poise_job *given) {
    poise_job *job = &board->job;
    memset(board, 0, sizeof *board);
    board->port = *port;
    *job = *given;
    job->safe();
    if (job->readings + job->orders + job->commands > POISE_MAX_VALUES || !job->period
        || job->calibration_size > POISE_MAX_CALIBRATION || !job->act) {
        const poise_job idle = {.period = POISE_STATUS_INTERVAL, .safe = job->safe};
        *job = idle;
        board->unfit = POISE_BAD_JOB;
    } else if (job->self_test && !job->self_test()) {
        board->unfit = POISE_SELF_TEST;
    }
    job->timeout = job->timeout ? job->timeout : POISE_USUAL_TIMEOUT;
    job->names = job->names ? job->names : "";
    job->calibration_names = job->calibration_names ? job->calibration_names : "";
    board->width = (uint8_t)(job->readings + job->orders + job->commands);
    poise_begin_log(board);
    load_calibration(board);
    board->deadline = board->stopped = port->microseconds();
}
