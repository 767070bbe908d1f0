// Two hobby servos on pins 9 and 10, moved by a host.
//
// There are no pulses until the host arms the board, and none once it is disarmed or its orders
// stop. Give the servos a supply of their own, which shares only the ground with the board.

#include <poise_arduino.h>

static const uint8_t PINS[2] = {9, 10};

#ifdef __AVR_ATmega328P__
// Timer 1 makes the pulses in hardware, to half a microsecond, whatever the serial port is doing.
static void startPulses() {
  TCCR1B = _BV(WGM13) | _BV(WGM12);  // stopped, while it is set up
  TCCR1A = _BV(WGM11);
  ICR1 = F_CPU / 8 / 50 - 1;
  TCCR1B |= _BV(CS11);
}

static void setPulse(uint8_t servo, float microseconds) {
  (servo ? OCR1B : OCR1A) = microseconds * (F_CPU / 8e6f) - 0.5f;
  TCCR1A |= servo ? _BV(COM1B1) : _BV(COM1A1);
}

static void stopPulse(uint8_t servo) {
  // A pulse that is cut short would send the servo towards its end, so wait for the gap.
  const uint8_t output = servo ? _BV(COM1B1) : _BV(COM1A1);
  while ((TCCR1A & output) && (TCNT1 < ICR1 / 7 || TCNT1 > ICR1 - 200)) {
  }
  TCCR1A &= ~output;
}
#else
#include <Servo.h>

static Servo servos[2];

static void startPulses() {}

static void setPulse(uint8_t servo, float microseconds) {
  if (!servos[servo].attached()) {
    servos[servo].attach(PINS[servo], 500, 2500);
  }
  servos[servo].writeMicroseconds(microseconds + 0.5f);
}

static void stopPulse(uint8_t servo) { servos[servo].detach(); }
#endif

// In microseconds. No order takes a servo beyond these, so store what the linkage allows.
static float limits[2] = {1000, 2000};

static bool moving;
static float pulses[2], from[2], to[2], rampMicroseconds;
static uint32_t orderedAt;

static void follow() {
  const float elapsed = (uint32_t)(micros() - orderedAt);
  const float share = elapsed < rampMicroseconds ? elapsed / rampMicroseconds : 1;
  for (uint8_t servo = 0; moving && servo < 2; ++servo) {
    pulses[servo] = from[servo] + share * (to[servo] - from[servo]);
    setPulse(servo, pulses[servo]);
  }
}

// The orders are two pulse widths, and the seconds in which to reach them.
static void act(const float *orders) {
  for (uint8_t servo = 0; servo < 2; ++servo) {
    to[servo] = constrain(constrain(orders[servo], limits[0], limits[1]), 500, 2500);
    from[servo] = moving ? pulses[servo] : to[servo];
  }
  rampMicroseconds = orders[2] * 1e6f;
  orderedAt = micros();
  moving = true;
  follow();
}

static void safe() {
  moving = false;
  stopPulse(0);
  stopPulse(1);
}

void setup() {
  pinMode(PINS[0], OUTPUT);
  pinMode(PINS[1], OUTPUT);
  startPulses();
  poise_job job = {};
  job.period = 20000;
  job.orders = 3;
  job.names = "pulses pulses ramp";
  job.act = act;
  job.safe = safe;
  job.calibration = limits;
  job.calibration_size = 2;
  job.calibration_names = "shortest longest";
  poise_setup(job);
}

void loop() {
  poise_loop();
  follow();
}
