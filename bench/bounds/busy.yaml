# Written by `make bounds`. Each comment is the simulated figure that the bound was set from.
stuck: {max: 0} # 0.00
goodput: {min: 93.11} # 93.61
tight: {min: 65.2} # 71.20
meanDelayH: {max: 1.49} # 1.30
largeMeanDelayH: {max: 4.21} # 3.51
evictionsPer100: {max: 28.15} # 24.48
