"""The balancer's physics and its camera."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import poise
from poise.rigs.balancer.linkage import BEARINGS, Linkage
from poise.runtime import BallDetector, mapped

STEP = 2 * math.pi / 3200
TRAVEL = 0.6
_DEGREE = math.pi / 180


def _look(value: float, low: float, high: float, unit: str = "") -> Any:
    return poise.parameter(value, unit, between=(low, high))


def _share(value: float, low: float, high: float) -> Any:
    return poise.parameter(value, between=(low, high), low=0, high=1)


def _hue(value: float, low: float = 0.0, high: float = 360.0) -> Any:
    return poise.parameter(value, "deg", between=(low, high), low=-360, high=360)


class Balancer(poise.Rig):
    """Three stepper cranks tilt a plate under a table-tennis ball."""

    crank: float = poise.parameter(0.045, "m")
    rod: float = poise.parameter(0.093, "m")
    pivot_radius: float = poise.parameter(0.052, "m")
    joint_radius: float = poise.parameter(0.079, "m")
    plate_radius: float = poise.parameter(0.115, "m")
    plate_thickness: float = poise.parameter(0.005, "m")
    """From the rods' joints up to the surface."""

    ball_radius: float = poise.parameter(0.02, "m")
    ball_inertia: float = poise.parameter(2 / 3, high=2 / 3)
    """2/3 for a shell, and 2/5 for a solid ball."""
    friction: float = poise.parameter(0.3, between=(0.2, 0.5))
    restitution: float = poise.parameter(0.87, high=1)
    linear_damping: float = poise.parameter(0.5, "1/s", between=(0.0, 0.6))
    angular_damping: float = poise.parameter(1.0, "1/s", between=(0.0, 1.2))
    gravity: float = poise.parameter(9.81, "m/s^2")
    delay: float = poise.parameter(0.0, "s", between=(0.0, 0.015), low=0.0)

    camera_distance: float = poise.parameter(0.38, "m", vary=0.04)
    camera_tilt: float = _look(25 * _DEGREE, 21 * _DEGREE, 29 * _DEGREE, "rad")
    """From the vertical, towards -y."""
    camera_bearing: float = _look(0.0, -3 * _DEGREE, 3 * _DEGREE, "rad")
    """How far the mast is turned about the plate."""
    camera_aim_x: float = _look(0.0, -0.005, 0.005, "m")
    camera_aim_y: float = _look(0.0, -0.005, 0.005, "m")
    field_of_view: float = poise.parameter(43.6 * _DEGREE, "rad", vary=0.04, high=3)
    blur: float = _look(1.0, 0.7, 2.0)
    """The width of an edge, in pixels."""
    pixels: int = poise.option(64, low=16, high=512)

    ball_hue: float = _hue(28, 5, 45)
    ball_saturation: float = _share(0.95, 0.75, 1.0)
    ball_value: float = _share(1.0, 0.7, 1.0)
    plate_hue: float = _hue(0)
    plate_saturation: float = _share(0.0, 0.0, 0.2)
    plate_value: float = _share(0.75, 0.2, 0.95)
    base_value: float = _share(0.15, 0.0, 1.0)
    floor_hue: float = _hue(210)
    floor_saturation: float = _share(0.2, 0.0, 0.35)
    floor_value: float = _share(0.35, 0.05, 0.9)
    floor_contrast: float = _share(0.3, 0.0, 0.6)
    floor_check: float = _look(0.1, 0.03, 0.25, "m")
    floor_turn: float = _look(0.0, -math.pi, math.pi, "rad")
    brightness: float = _look(1.0, 0.6, 1.2)
    warmth: float = _look(0.0, -0.08, 0.08)
    """How much more red than green the light has, and less blue."""
    ambient: float = _share(0.55, 0.35, 0.8)
    shadow: float = _share(0.5, 0.0, 1.0)
    lamp_x: float = _look(0.2, -0.8, 0.8)
    lamp_y: float = _look(-0.3, -0.8, 0.8)
    """The direction of the lamp, per unit of height."""
    falloff: float = _look(0.1, 0.0, 0.3)
    """How much brighter the picture is on the lamp's side."""

    mjcf: str = poise.option("")
    """A MuJoCo model of your own, for the twin."""

    period = 1 / 120
    control_period = 0.1
    max_delay = 0.16
    twin = "poise.rigs.balancer.twin:BalancerTwin"
    view = "above"

    crank_angles = poise.Actuator(
        "rad",
        limit=0.15,
        shape=(3,),
        mode="increment",
        travel=(-TRAVEL, TRAVEL),
        resolution=STEP,
        rate_limit=5000 * STEP,
        acceleration_limit=100_000 * STEP,  # any more, and a crank's end outruns a falling ball
    )

    experiments = {"excite": poise.Experiment(size=0.3, dwell=1.0, seconds=120)}

    class State(poise.State):
        ball = poise.variable("m", shape=(2,))
        height = poise.variable("m", near=0.116)
        """Of the ball's centre, above the motors' axes."""
        velocity = poise.variable("m/s", shape=(3,))
        spin = poise.variable("rad/s", shape=(3,))
        cranks = poise.variable("rad", shape=(3,))

    @property
    def linkage(self) -> Linkage:
        return Linkage(self.crank, self.rod, self.pivot_radius, self.joint_radius)

    @property
    def surface_height(self) -> Any:
        return self.linkage.level_height + self.plate_thickness

    def surface(self, cranks: Any) -> tuple[Any, Any]:
        """The centre of the plate's surface, and its normal."""
        centre, normal = self.linkage.pose(cranks)
        return centre + self.plate_thickness * normal, normal

    def step(self, state: State, crank_angles: Any) -> State:  # type: ignore[override]
        (centre, normal), (next_centre, next_normal) = map(
            self.surface, (state.cranks, crank_angles)
        )
        position = jnp.append(state.ball, state.height)
        ball = poise.Ball(position, state.velocity, state.spin, self.ball_radius, self.ball_inertia)
        gravity = jnp.array([0.0, 0.0, -self.gravity])
        ball = ball.pulled(gravity, self.period, self.linear_damping, self.angular_damping)
        above = poise.dot(position - centre, normal)
        touch = position - centre - above * normal
        over = (poise.dot(touch, touch) < self.plate_radius**2) & (above > 0)
        moves = next_centre - centre + jnp.cross(jnp.cross(normal, next_normal), touch)
        ball = ball.touching(
            normal,
            jnp.where(over, above - self.ball_radius, 1e3),
            self.period,
            friction=self.friction,
            restitution=self.restitution,
            bounces_from=0.3,
            surface_velocity=moves / self.period,
        ).moved(self.period)
        return self.State(
            ball=ball.position[:2],
            height=ball.position[2],
            velocity=ball.velocity,
            spin=ball.spin,
            cranks=crank_angles,
        )

    @property
    def camera(self) -> poise.Camera:
        away = jnp.array([jnp.sin(self.camera_bearing), -jnp.cos(self.camera_bearing)])
        out = self.camera_distance * jnp.sin(self.camera_tilt)
        up = self.camera_distance * jnp.cos(self.camera_tilt)
        return poise.Camera(
            jnp.append(out * away, self.surface_height + up),
            (self.camera_aim_x, self.camera_aim_y, self.surface_height),
            self.field_of_view,
            (self.pixels, self.pixels),
            jnp.append(-away, 0.0),
            self.blur,
        )

    def _in_view(self, state: State) -> list[poise.Shape]:
        centre, normal = self.surface(state.cranks)
        plate = poise.hsv(self.plate_hue, self.plate_saturation, self.plate_value)
        ball = poise.hsv(self.ball_hue, self.ball_saturation, self.ball_value)
        return [
            poise.Disc((0, 0, 0), self.pivot_radius + self.crank, colour=[self.base_value] * 3),
            poise.Disc(centre, self.plate_radius, normal, plate),
            poise.Sphere(jnp.append(state.ball, state.height), self.ball_radius, ball),
        ]

    @poise.Sensor(image=True, noise=poise.parameter(0.0, between=(0.0, 0.03)))
    def image(self, state: State) -> Any:
        light = poise.Light(
            (self.lamp_x, self.lamp_y, 1.0),
            self.brightness * jnp.array([1 + self.warmth, 1.0, 1 - self.warmth]),
            self.ambient,
            self.shadow,
            (self.falloff * self.lamp_x, -self.falloff * self.lamp_y),
        )
        colour = poise.hsv(self.floor_hue, self.floor_saturation, self.floor_value)
        floor = poise.Floor(
            -self.crank,
            (colour, colour * (1 - self.floor_contrast)),
            (self.floor_check, 1.5 * self.floor_check),
            self.floor_turn,
        )
        return self.camera.render(self._in_view(state), light, floor).colour

    def _detector(self) -> BallDetector:
        """Calibrated, as it would be on a bench: for this ball's hue and this camera's pose."""
        onto = self.camera.onto_plane(self.surface_height + self.ball_radius)
        return BallDetector("image", jnp.array([self.ball_hue, 20.0, 0.5, 0.08]), onto)

    @poise.Sensor("m", noise=poise.parameter(0.0, between=(0.0, 0.0006)), detector=_detector)
    def ball(self, state: State) -> Any:
        place, _ = self.camera.project(jnp.append(state.ball, state.height))
        return mapped(self._detector().homography, place)

    @jax.jit  # one operation at a time, it would be too slow for a live picture
    def _placed(self, state: State) -> Any:
        """The pivots, tips and joints of the legs; the plate's pose; and three colours."""
        legs = [
            jnp.column_stack([radii * np.cos(BEARINGS), radii * np.sin(BEARINGS), heights])
            for radii, heights in (
                (self.pivot_radius, jnp.zeros(3)),
                self.linkage.tips(state.cranks),
                self.linkage.joints(state.cranks),
            )
        ]
        colours = [jnp.asarray(shape.colour) for shape in self._in_view(state)]
        return jnp.stack(legs, axis=1), self.surface(state.cranks), colours

    def scene(self, state: State) -> list[poise.Shape]:
        legs, (centre, normal), (base, plate, ball) = jax.device_get(self._placed(state))
        radius = self.pivot_radius + self.crank
        shapes: list[poise.Shape] = [
            poise.Disc((0, 0, -0.03), radius, colour=base, thickness=0.008)
        ]
        for (pivot, tip, joint), bearing in zip(legs, BEARINGS, strict=True):
            cos, sin = math.cos(bearing), math.sin(bearing)
            axes = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
            motor = pivot + 0.025 * axes[1] - 0.006 * axes[2]
            shapes += [
                poise.Box(motor, (0.04, 0.036, 0.048), colour="slategray", axes=axes),
                poise.Rod(pivot, pivot + 0.01 * axes[1], 0.003, "silver"),
                poise.Rod(pivot, tip, 0.005, "steelblue"),
                poise.Rod(tip, joint - 0.002 * normal, 0.0025, "silver"),
            ]
        return [
            *shapes,
            poise.Disc(centre, self.plate_radius, normal, plate, self.plate_thickness),
            poise.Sphere((*state.ball, state.height), self.ball_radius, ball),
        ]
