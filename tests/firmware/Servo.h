#pragma once

#include "Arduino.h"

class Servo {
  int pin = -1;

 public:
  uint8_t attach(int to, int, int) { return pin = to; }
  bool attached() { return pin >= 0; }
  void writeMicroseconds(int value) { world[pin] = value; }
  void detach() {
    if (attached()) {
      world[pin] = 0;
    }
    pin = -1;
  }
};
