// The EEPROM is the file "eeprom".
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "../Arduino.h"

static const int eeprom = open("eeprom", O_RDWR | O_CREAT, 0600);

inline uint8_t eeprom_read_byte(const uint8_t *place) {
  uint8_t byte;
  return pread(eeprom, &byte, 1, (off_t)place) == 1 ? byte : 0xFF;
}

inline void eeprom_write_byte(uint8_t *place, uint8_t byte) {
  elapsed += 3300;
  if (pwrite(eeprom, &byte, 1, (off_t)place) != 1) {
    abort();
  }
}
