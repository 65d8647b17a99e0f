"""Independent PyTorch versions of some published networks: oracles, and sources of ONNX files like the publishers'."""

import warnings

import torch
import torch.nn.functional as F


class Functional(torch.nn.Module):
    """A network written as a function of a published state dict."""

    def __init__(self, tensors):
        super().__init__()
        for name, value in tensors.items():
            self.register_buffer(name.replace(".", "/"), torch.tensor(value))

    def get(self, name):
        return getattr(self, name.replace(".", "/"), None)

    def conv(self, x, name, stride=1, dilation=1):
        weight = self.get(f"{name}.weight")
        padding = int(weight.shape[-1]) // 2 * dilation
        convolve = F.conv2d if weight.ndim == 4 else F.conv1d
        return convolve(x, weight, self.get(f"{name}.bias"), stride, padding, dilation)

    def norm(self, x, name):
        return F.batch_norm(x, *(self.get(f"{name}.{k}") for k in ("running_mean", "running_var", "weight", "bias")))

    def block(self, x, name, stride):
        bottleneck = self.get(f"{name}.conv3.weight") is not None
        y = self.norm(self.conv(x, f"{name}.conv1", 1 if bottleneck else stride), f"{name}.bn1").relu()
        y = self.norm(self.conv(y, f"{name}.conv2", stride if bottleneck else 1), f"{name}.bn2")
        if bottleneck:
            y = self.norm(self.conv(y.relu(), f"{name}.conv3"), f"{name}.bn3")
        if self.get(f"{name}.shortcut.0.weight") is not None:
            x = self.norm(self.conv(x, f"{name}.shortcut.0", stride), f"{name}.shortcut.1")
        return (x + y).relu()

    def export(self, path, bands=80, **metadata):
        """Writes the network with WeSpeaker's ONNX signature."""
        import onnx

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                self.eval(),
                (torch.randn(1, 345, bands),),
                path,
                input_names=["feats"],
                output_names=["embs"],
                dynamic_axes={"feats": {0: "B", 1: "T"}, "embs": {0: "B"}},
                opset_version=14,
                dynamo=False,
            )
        if metadata:
            model = onnx.load(path)
            onnx.helper.set_model_props(model, metadata)
            onnx.save(model, path)
        return path

    def embed(self, features):
        with torch.no_grad():
            return self(torch.tensor(features)[None])[0].numpy()


class CamPlusPlus(Functional):
    def dense_layer(self, x, name, dilation):
        h = self.conv(self.norm(x, f"{name}.nonlinear1.batchnorm").relu(), f"{name}.linear1")
        h = self.norm(h, f"{name}.nonlinear2.batchnorm").relu()
        local = self.conv(h, f"{name}.cam_layer.linear_local", dilation=dilation)
        segments = F.avg_pool1d(h, 100, 100, ceil_mode=True, count_include_pad=False)
        segments = segments.unsqueeze(-1).expand(*segments.shape, 100).reshape(*segments.shape[:-1], -1)
        context = h.mean(-1, keepdim=True) + segments[..., : h.shape[-1]]
        context = self.conv(context, f"{name}.cam_layer.linear1").relu()
        return local * self.conv(context, f"{name}.cam_layer.linear2").sigmoid()

    def forward(self, features):
        x = self.norm(self.conv(features.permute(0, 2, 1).unsqueeze(1), "head.conv1"), "head.bn1").relu()
        for layer in (1, 2):
            x = self.block(self.block(x, f"head.layer{layer}.0", (2, 1)), f"head.layer{layer}.1", 1)
        x = self.norm(self.conv(x, "head.conv2", (2, 1)), "head.bn2").relu().flatten(1, 2)
        x = self.norm(self.conv(x, "xvector.tdnn.linear", 2), "xvector.tdnn.nonlinear.batchnorm").relu()
        for block, (depth, dilation) in enumerate([(12, 1), (24, 2), (16, 2)], 1):
            for layer in range(1, depth + 1):
                x = torch.cat([x, self.dense_layer(x, f"xvector.block{block}.tdnnd{layer}", dilation)], 1)
            x = self.norm(x, f"xvector.transit{block}.nonlinear.batchnorm").relu()
            x = self.conv(x, f"xvector.transit{block}.linear")
        x = self.norm(x, "xvector.out_nonlinear.batchnorm").relu()
        x = self.conv(torch.cat([x.mean(-1), x.std(-1)], -1).unsqueeze(-1), "xvector.dense.linear")
        return self.norm(x.squeeze(-1), "xvector.dense.nonlinear.batchnorm")


class ResNet(Functional):
    def forward(self, features):
        x = self.norm(self.conv(features.permute(0, 2, 1).unsqueeze(1), "conv1"), "bn1").relu()
        for layer in (1, 2, 3, 4):
            for index in range(64):
                if self.get(f"layer{layer}.{index}.conv1.weight") is not None:
                    x = self.block(x, f"layer{layer}.{index}", 2 if layer > 1 and index == 0 else 1)
        pooled = torch.cat([x.mean(-1).flatten(1), (x.var(-1) + 1e-7).sqrt().flatten(1)], 1)
        return F.linear(pooled, self.get("seg_1.weight"), self.get("seg_1.bias"))


class Ecapa(Functional):
    def unit(self, x, conv, norm, dilation=1):
        return self.norm(self.conv(x, conv, dilation=dilation).relu(), norm)

    def dense(self, x, name):
        return F.linear(x, self.get(f"{name}.weight"), self.get(f"{name}.bias"))

    def forward(self, features):
        outputs = [self.unit(features.permute(0, 2, 1), "layer1.conv", "layer1.bn")]
        for dilation in (2, 3, 4):
            name = f"layer{dilation}.se_res2block"
            parts = list(self.unit(outputs[-1], f"{name}.0.conv", f"{name}.0.bn").chunk(8, 1))
            for i in range(7):
                given = parts[i] + parts[i - 1] if i else parts[i]
                parts[i] = self.unit(given, f"{name}.1.convs.{i}", f"{name}.1.bns.{i}", dilation)
            y = self.unit(torch.cat(parts, 1), f"{name}.2.conv", f"{name}.2.bn")
            gates = self.dense(self.dense(y.mean(2), f"{name}.3.linear1").relu(), f"{name}.3.linear2").sigmoid()
            outputs.append(outputs[-1] + y * gates.unsqueeze(2))
        x = self.conv(torch.cat(outputs[1:], 1), "conv").relu()
        context = [x, x.mean(2, keepdim=True).expand_as(x), (x.var(2, keepdim=True) + 1e-7).sqrt().expand_as(x)]
        weights = self.conv(self.conv(torch.cat(context, 1), "pool.linear1").tanh(), "pool.linear2").softmax(2)
        mean = (weights * x).sum(2)
        deviation = ((weights * x**2).sum(2) - mean**2).clamp(min=1e-7).sqrt()
        return self.dense(self.norm(torch.cat([mean, deviation], 1), "bn"), "linear")


def trainable_resnet34():
    """As anyone would write it."""
    nn = torch.nn

    def conv(inputs, outputs, size, stride=1):
        return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))

    class Block(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            self.body = nn.Sequential(conv(inputs, outputs, 3, outputs // inputs), nn.ReLU(), conv(outputs, outputs, 3))
            self.skip = conv(inputs, outputs, 1, 2) if outputs > inputs else nn.Identity()

        def forward(self, x):
            return (self.body(x) + self.skip(x)).relu()

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            widths = [32] * 4 + [64] * 4 + [128] * 6 + [256] * 3
            self.trunk = nn.Sequential(conv(1, 32, 3), nn.ReLU(), *map(Block, widths[:-1], widths[1:]))
            self.last = nn.Linear(5120, 256)

        def forward(self, features):
            x = self.trunk(features.permute(0, 2, 1).unsqueeze(1).contiguous()).flatten(1, 2)
            return self.last(torch.cat([x.mean(2), (x.var(2) + 1e-7).sqrt()], 1))

    return Net()
