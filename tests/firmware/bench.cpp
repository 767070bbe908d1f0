// Runs sketch.h beside a plant. Each line of input is "set INDEX VALUE", or "run UNTIL HEX" with
// the microseconds to reach and the bytes that arrive; that is answered with the bytes that were
// sent, and the world.
#include <stdio.h>

#include "Arduino.h"

inline double noise() { return sqrt(-2 * log(1 - drand48())) * cos(2 * M_PI * drand48()); }

#include "sketch.h"

// The equations of the built-in maglev and of examples/hall_maglev.py, with the coil on pin 3.
// While HELD, a hand keeps the ball still. It lets go once the coil bears the weight, and in any
// case 50 ms after the board is armed.
static void evolve(double seconds) {
  double &gap = world[GAP], &current = world[CURRENT];
#ifdef HALL
  const double lift = 1.25e-8 * current / (0.004 * pow(gap, 4)), top = 0.012, floor = 0.05;
  current += seconds * (12 * world[3] / 255 - 9 * current) / 0.03;
  // A sensor that is the other way round, weaker and off centre.
  world[A0] = round(530 - 0.8 * (1.8e-3 / pow(gap, 3) + 40 * current) + 0.8 * noise());
  world[A0] = constrain(world[A0], 0, 1023);
#else
  const double lift = 3e-5 * pow(current / gap, 2) / 0.02, top = 0.001, floor = 0.02;
  current += seconds * (world[3] - 2 * current) / 0.05;
#endif
  if (poise_state.state == POISE_ARMED) {
    world[HELD] = lift > 9.81 ? 0 : fmax(world[HELD] - seconds / 0.05, 0);
  }
  world[SPEED] = world[HELD] ? 0 : world[SPEED] + seconds * (9.81 - lift);
  gap += seconds * world[SPEED];
  if (gap < top || gap > floor) {
    gap = constrain(gap, top, floor);
    world[SPEED] = 0;
  }
}

int main() {
  static char word[4], text[2 * sizeof Serial.in + 2];
  double number, value;
  world[GAP] = 0.05;
  setup();
  while (scanf("%3s %lf", word, &number) == 2) {
    if (!strcmp(word, "set") && scanf("%lf", &value) == 1) {
      world[(int)number] = value;
      if (number == SEED) {
        srand48((long)value);
      }
      continue;
    }
    if (scanf("%131073s", text) != 1) {
      return 1;
    }
    memmove(Serial.in, Serial.in + Serial.taken, Serial.given -= Serial.taken);
    Serial.taken = Serial.written = 0;
    for (char *next = text + 1; *next; next += 2) {
      const char digits[] = {next[0], next[1], 0};
      Serial.in[Serial.given++] = (uint8_t)strtol(digits, NULL, 16);
    }
    for (; elapsed < number; elapsed += 50) {
      loop();
      evolve(50e-6);
      Serial.waiting = fmax(Serial.waiting - 50e-6 * world[BAUD] / 10, 0);
    }
    putchar('x');
    for (size_t i = 0; i < Serial.written; ++i) {
      printf("%02x", Serial.out[i]);
    }
    for (double entry : world) {
      printf(" %.9g", entry);
    }
    putchar('\n');
    fflush(stdout);
  }
}
