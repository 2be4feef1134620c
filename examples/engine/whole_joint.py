"""An engine of your own. After `pip install ./examples/engine`, queries take `engine="whole-joint"`."""

from pgmstore import Factor, Inference, factor_product


class WholeJoint(Inference):
    """Multiplies all the factors, so it suits small models only."""

    def query(self, variables: list[str], evidence: dict[str, str]) -> Factor:
        joint = factor_product(*self.factors).reduce(evidence)
        others = [name for name in joint.variables if name not in variables]
        return joint.marginalize(others).normalize()
