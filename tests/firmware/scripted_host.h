// Takes the place of a sketch's loop() on an emulated Uno. It plays the host for half a second,
// then prints what the board says of itself. What the board sends goes through the real UART.
#include <avr/sleep.h>

static poise_writer host;
static uint16_t hostSequence;

static void tell(uint8_t kind, const void *payload, uint8_t size) {
  poise_open(&host, kind, ++hostSequence, micros());
  poise_add(&host, payload, size);
  while (host.busy) {
    poise_loop();
  }
}

void loop() {
  const poise_job &job = poise_state.job;
  poise_state.port.receive = []() -> int { return host.busy ? poise_next(&host) : -1; };
  const struct {
    uint32_t fingerprint, period;
    bool shadow;
  } arming = {job.fingerprint, job.period, false};
  tell('h', NULL, 0);
  if (job.calibration_size) {
    const float calibration[] = {512, 737};
    tell('c', calibration, sizeof calibration);
  }
  tell('a', &arming, sizeof arming);
  uint16_t missed = 0;
  for (uint8_t i = 0; i < 25; ++i) {
    const float reference = REFERENCE;
    const uint32_t began = millis();
    tell('o', &reference, job.orders * sizeof reference);
    while (millis() - began < 20) {
      const uint32_t steps = poise_state.steps;
      poise_loop();
      missed += poise_state.steps != steps
                && poise_state.log.tick + poise_state.log.rows != poise_state.tick;
    }
  }
  Serial.print(F("\nstate "));
  Serial.print(poise_state.state);
  Serial.print(F(" reason "));
  Serial.print(poise_state.reason);
  Serial.print(F(" steps "));
  Serial.print(poise_state.steps);
  Serial.print(F(" unlogged "));
  Serial.print(missed);
  Serial.print(F(" slowest "));
  Serial.println(poise_state.slowest);
  Serial.flush();
  wdt_disable();
  cli();
  sleep_enable();
  sleep_cpu();
}
