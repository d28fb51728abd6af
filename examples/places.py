"""Places on a map: the distance is along the globe, so the date line is no border."""

import numpy as np

from kernelrules import KernelRuleRegressor

# Stations around Fiji, in degrees. Their longitudes jump from 180 to -180.
rng = np.random.default_rng(0)
latitude, east = rng.uniform(-22, -14, 2000), rng.uniform(174, 186, 2000)
degrees = np.column_stack([latitude, (east + 180) % 360 - 180])
rain = np.exp(-((latitude + 18) ** 2 + (east - 180) ** 2) / 4) + rng.normal(0, 0.05, 2000)

rule = KernelRuleRegressor(metric="haversine").fit(np.radians(degrees), rain)
EARTH_RADIUS_KM = 6371
print(f"Leave-one-out chose a bandwidth of {rule.bandwidth_[0] * EARTH_RADIUS_KM:.0f} km.")

either_side = rule.predict(np.radians([[-18, 179.999], [-18, -179.999]]))
print(f"Rain on either side of the date line: {either_side[0]:.3f} and {either_side[1]:.3f}.")
