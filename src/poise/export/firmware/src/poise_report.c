#include "poise_report.h"

#include <string.h>

enum { DESCRIPTION = 'D', CALIBRATION = 'C', STATUS = 'S', LOG = 'L' };

#define ADD(board, value) poise_add(&(board)->writer, &(value), sizeof(value))

void poise_begin_log(poise_board *board) {
    board->log.batch = 1;
    if (board->width) {
        const uint8_t fit = (uint8_t)((POISE_MAX_PAYLOAD - 4) / (4 * board->width));
        board->log.capacity = board->job.log_floats / board->width;
        board->log.batch = fit <= board->log.capacity / 2 ? fit : 1;
    }
}

/* Once a row is missed, none is kept until all are sent. So a line that is too slow gives unbroken
 * stretches at the full rate, which a fit can use. */
void poise_log_row(poise_board *board) {
    if (!board->log.rows) {
        board->log.tick = board->tick;
        board->log.first = 0;
    }
    if (board->log.rows < board->log.capacity && board->log.tick + board->log.rows == board->tick) {
        size_t place = (size_t)board->log.first + board->log.rows++;
        place -= place < board->log.capacity ? 0 : board->log.capacity;
        memcpy(board->job.log + place * board->width, board->row, 4u * board->width);
    }
}

static void describe(poise_board *board) {
    const poise_job *job = &board->job;
    const uint32_t numbers[] = {job->fingerprint, job->period, job->timeout};
    const uint8_t counts[] = {job->readings, job->orders, job->commands};
    ADD(board, numbers);
    ADD(board, counts);
    poise_add(&board->writer, job->names, strlen(job->names));
}

static void report_calibration(poise_board *board) {
    const poise_job *job = &board->job;
    const uint8_t head[] = {job->calibration_size, board->stored};
    ADD(board, head);
    poise_add(&board->writer, job->calibration, 4u * job->calibration_size);
    poise_add(&board->writer, job->calibration_names, strlen(job->calibration_names));
}

static void report_status(poise_board *board, uint32_t now) {
    const uint8_t flags[] = {board->state, board->reason, board->trusted};
    const uint16_t counts[] = {board->accepted, board->corrupt, board->repeated, board->late,
                               board->log.rows};
    const uint32_t numbers[] = {now - board->heard, board->steps, board->slowest};
    ADD(board, flags);
    ADD(board, counts);
    ADD(board, numbers);
    poise_add(&board->writer, board->row, 4u * board->width);
    board->reported = now;
}

static void report_log(poise_board *board) {
    const uint16_t to_end = (uint16_t)(board->log.capacity - board->log.first);
    uint16_t rows = board->log.rows < board->log.batch ? board->log.rows : board->log.batch;
    rows = rows < to_end ? rows : to_end;
    ADD(board, board->log.tick);
    poise_add(&board->writer, board->job.log + (size_t)board->log.first * board->width,
              4u * board->width * rows);
    board->log.first = rows < to_end ? (uint16_t)(board->log.first + rows) : 0;
    board->log.rows = (uint16_t)(board->log.rows - rows);
    board->log.tick += rows;
}

static bool open_if(poise_board *board, bool *owed, uint8_t kind, uint32_t now) {
    if (!*owed) {
        return false;
    }
    *owed = false;
    poise_open(&board->writer, kind, ++board->sequence, now);
    return true;
}

void poise_compose(poise_board *board, uint32_t now) {
    /* While more rows are coming, they wait to share a frame. */
    bool owes_log = board->log.rows >= (board->ordered ? board->log.batch : 1);
    board->owes_status = board->owes_status || now - board->reported >= POISE_STATUS_INTERVAL;
    if (open_if(board, &board->owes_description, DESCRIPTION, now)) {
        describe(board);
    } else if (open_if(board, &board->owes_calibration, CALIBRATION, now)) {
        report_calibration(board);
    } else if (open_if(board, &board->owes_status, STATUS, now)) {
        report_status(board, now);
    } else if (open_if(board, &owes_log, LOG, now)) {
        report_log(board);
    }
}
