// The core on Arduino's serial port. Include this once, call poise_setup in setup() and poise_loop
// in loop(), and print nothing to Serial yourself.
#ifndef POISE_ARDUINO_H
#define POISE_ARDUINO_H

#include <Arduino.h>

#include "poise_board.h"

#ifndef POISE_BAUD
#define POISE_BAUD 500000UL  // exact at 16 MHz
#endif

// The processor's own watchdog resets it if the sketch hangs, which lets go of every pin. On a
// board that is not an AVR, define these two before including this file.
#ifdef __AVR__
#include <avr/wdt.h>
#define POISE_START_WATCHDOG() wdt_enable(WDTO_120MS)
#define POISE_FEED_WATCHDOG() wdt_reset()
#elif !defined(POISE_START_WATCHDOG)
#define POISE_START_WATCHDOG()
#define POISE_FEED_WATCHDOG()
#endif

#ifdef E2END
#include <avr/eeprom.h>

static void poise_load(uint8_t *bytes, uint8_t size) {
  for (uintptr_t place = 0; place < size; ++place) {
    bytes[place] = eeprom_read_byte((const uint8_t *)place);
  }
}

static void poise_store(const uint8_t *bytes, uint8_t size) {
  for (uintptr_t place = 0; place < size; ++place) {
    POISE_FEED_WATCHDOG();  // a byte takes 3 ms
    if (eeprom_read_byte((const uint8_t *)place) != bytes[place]) {
      eeprom_write_byte((uint8_t *)place, bytes[place]);
    }
  }
}
#endif

static poise_board poise_state;

static inline void poise_setup(const poise_job &job) {
  poise_port port = {};
  port.microseconds = []() -> uint32_t { return micros(); };
  port.receive = []() -> int { return Serial.read(); };
  port.can_send = []() -> bool { return Serial.availableForWrite() > 0; };
  port.send = [](uint8_t byte) { Serial.write(byte); };
#ifdef E2END
  port.load = poise_load;
  port.store = poise_store;
#endif
#ifdef __AVR__  // whose watchdog stays on after it has fired, and would cut the self-test short
  MCUSR = 0;
  wdt_disable();
#endif
  poise_begin(&poise_state, &port, &job);
  Serial.begin(POISE_BAUD);
  POISE_START_WATCHDOG();
}

static inline void poise_loop() {
  POISE_FEED_WATCHDOG();
  poise_poll(&poise_state);
}

#endif
