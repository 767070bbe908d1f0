// The levitator of hall_maglev.py: a linear Hall sensor on A0, and the coil's MOSFET on pin 3.
//
//     poise export examples/hall_maglev.py lqg --to arduino --name levitator --out LIBRARY
//
// The MOSFET's gate needs a pull-down, and the coil a flyback diode and a thermal fuse.

#include <levitator_job.h>
#include <poise_arduino.h>

static const uint8_t HALL_PIN = A0, COIL_PIN = 3;

// The model's counts: with nothing near, and with the magnet at the task's height and no current.
static const float MODEL_ZERO = 512, MODEL_AT_HEIGHT = 737;
// Outside these the magnet has fallen or hit the coil, or the sensor has come off.
static const float FURTHEST = 610, NEAREST = 990;

// The same two readings of your sensor, whichever way round it is. It will not arm without them.
static float calibration[2] = {NAN, NAN};

static bool readSensors(levitator_signals *signals) {
  const float counts = analogRead(HALL_PIN), zero = calibration[0], span = calibration[1] - zero;
  if (!(fabsf(span) > 0)) {
    signals->hall = counts;  // so that the two readings can be taken from a log
    return false;
  }
  signals->hall = MODEL_ZERO + (counts - zero) * ((MODEL_AT_HEIGHT - MODEL_ZERO) / span);
  return signals->hall > FURTHEST && signals->hall < NEAREST;
}

static void writeActuators(const levitator_commands *commands) {
  analogWrite(COIL_PIN, commands->duty * 255 + 0.5f);
}

void setup() {
  pinMode(COIL_PIN, OUTPUT);
#ifdef __AVR_ATmega328P__
  TCCR2B = _BV(CS20);          // PWM at 31 kHz; the usual 490 Hz is slower than the loop
  ADCSRA = (ADCSRA & ~7) | 5;  // a reading in 30 us, and not 110
#endif
  poise_job job = levitator_job();
  job.calibration = calibration;
  job.calibration_size = 2;
  job.calibration_names = "zero at_height";
  poise_setup(job);
}

void loop() { poise_loop(); }
