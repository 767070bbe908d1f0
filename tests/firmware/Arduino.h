// As much of Arduino as the sketches use, on this computer and in simulated time.
#pragma once

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// What tests/boards.py can set and see. The first 16 are the pins.
enum { BAUD = 16, WORK, GAP, SPEED, CURRENT, HELD, SEED, SPOILT, WORLD };
static double world[WORLD];
static uint64_t elapsed;

enum { OUTPUT = 1, A0 = 14 };
#define E2END 1023
#define constrain(x, low, high) ((x) < (low) ? (low) : ((x) > (high) ? (high) : (x)))

inline uint32_t micros() { return (uint32_t)(elapsed - 300000); }  // it soon wraps around
inline void pinMode(uint8_t, uint8_t) {}
inline int analogRead(uint8_t pin) { return (int)world[pin]; }
inline void analogWrite(uint8_t pin, int value) { world[pin] = value; }

static struct {
  uint8_t in[1 << 16], out[1 << 20];
  size_t taken, given, written;
  double waiting;  // bytes in the transmit buffer
  void begin(unsigned long baud) { world[BAUD] = baud; }
  int read() { return taken < given ? in[taken++] : -1; }
  int availableForWrite() { return 63 - (int)ceil(waiting); }
  size_t write(uint8_t byte) {
    if (availableForWrite() <= 0) {
      abort();  // a real one would block
    }
    out[written++] = byte;
    waiting += 1;
    return 1;
  }
} Serial;
