"""A kind of layer that multiplies each input by a gain of its own. gain.mako has its kernels."""

from pathlib import Path

from clnn.network.layers.base import Action, Layer, Tensor
from clnn.runtime import templates
from clnn.runtime.tiles import ceil_div, round_up

# A kind of clnn's own has its template in that folder, and needs no such line.
templates.add("/network/layers/gain.mako", Path(__file__).with_suffix(".mako").read_text())


class Gain(Layer):
    kind = "gain"

    def tensors(self, padding, itemsize):
        return {"gains": Tensor((self.fan_out,), (round_up(self.fan_out, padding.columns),))}

    def draw(self, random, glorot):
        return {"gains": random.uniform(0.5, 2, self.fan_out)}

    def onnx(self, x, tensors):
        return x * tensors["gains"]

    @property
    def flops(self):
        return self.fan_out

    def gpu_groups(self, action, items, samples):
        return ceil_div(self.fan_out * (1 if action is Action.GRADIENT else samples), items)
