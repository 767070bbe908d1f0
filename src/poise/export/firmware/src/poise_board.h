/* The core of a board: it moves only while a host has armed it and keeps sending orders.
 *
 * It is C99, allocates nothing, never waits for the line, and has no global. Fill in a port and a
 * job, call poise_begin once, and then poise_poll as often as you can.
 */
#ifndef POISE_BOARD_H
#define POISE_BOARD_H

#include "poise_wire.h"

#ifdef __cplusplus
extern "C" {
#endif

#define POISE_MAX_VALUES 24 /* readings, orders and commands together */
#define POISE_MAX_CALIBRATION 12
#define POISE_STORED_BYTES (1 + 4 * POISE_MAX_CALIBRATION + 2)
#define POISE_USUAL_TIMEOUT 250000UL

/* What the core needs from a processor. */
typedef struct {
    uint32_t (*microseconds)(void); /* may wrap around */
    int (*receive)(void);           /* a byte, or -1 */
    bool (*can_send)(void);
    void (*send)(uint8_t byte);
    /* Memory that outlasts a reset. Both are NULL if there is none. */
    void (*load)(uint8_t *bytes, uint8_t size);
    void (*store)(const uint8_t *bytes, uint8_t size);
} poise_port;

/* What the board does. Fields that it does not need are zero. */
typedef struct {
    uint32_t period;  /* microseconds between readings */
    uint32_t timeout; /* microseconds without orders that disarm it; 0 for the usual */
    uint8_t readings, orders, commands; /* how many floats of each */
    /* A word for each reading and then each order, as the host knows them; the entries of an array
     * repeat its name. A board that has a controller needs none. */
    const char *names;

    /* False if the readings cannot be trusted, or show that the rig is lost. */
    bool (*sense)(float *readings);
    /* Carry out the controller's commands, or without a controller the host's orders. */
    void (*act)(const float *values);
    void (*safe)(void);

    /* A controller on the board, whose references are the orders. */
    uint32_t fingerprint;
    bool (*self_test)(void);
    bool (*start)(float period);
    bool (*decide)(const float *orders, float *commands, bool shadow);
    float *log; /* where its steps wait for the line */
    uint16_t log_floats;

    /* Values that the host can replace and store. While one is NAN, the board will not arm. */
    float *calibration;
    uint8_t calibration_size;
    const char *calibration_names;
} poise_job;

enum { POISE_BOOTED, POISE_DISARMED, POISE_ARMED, POISE_SHADOW };

/* Why it last stopped, or refused to arm. */
enum {
    POISE_ASKED,
    POISE_WATCHDOG,
    POISE_LOST,
    POISE_IMPOSSIBLE,
    POISE_OVERRUN,
    POISE_SELF_TEST,
    POISE_WRONG_CONTROLLER,
    POISE_WRONG_PERIOD,
    POISE_UNCALIBRATED,
    POISE_BAD_JOB
};

typedef struct {
    poise_port port;
    poise_job job;
    poise_reader reader;
    poise_writer writer;
    float row[POISE_MAX_VALUES]; /* the newest readings, orders and commands */
    uint8_t width, state, reason;
    uint8_t unfit; /* the reason why it can never arm, or 0 */
    bool trusted, ordered, stored;
    bool owes_description, owes_calibration, owes_status;
    uint16_t accepted, sequence, corrupt, repeated, late;
    uint32_t heard, fed, stopped, reported, deadline; /* times */
    uint32_t tick, steps, slowest;
    struct {
        uint32_t tick; /* of the first row */
        uint16_t capacity, first, rows;
        uint8_t batch;
    } log;
} poise_board;

/* Make the outputs safe, run the self-test and load the calibration. It starts disarmed. */
void poise_begin(poise_board *board, const poise_port *port, const poise_job *job);

void poise_poll(poise_board *board);

#ifdef __cplusplus
}
#endif

#endif
