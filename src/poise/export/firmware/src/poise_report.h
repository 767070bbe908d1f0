/* What a board tells the host. Only the core itself calls these. */
#ifndef POISE_REPORT_H
#define POISE_REPORT_H

#include "poise_board.h"

#define POISE_STATUS_INTERVAL 20000UL

void poise_begin_log(poise_board *board);
void poise_log_row(poise_board *board);

/* Give the idle writer the most urgent frame that is owed, if any is. */
void poise_compose(poise_board *board, uint32_t now);

#endif
