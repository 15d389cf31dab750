# Written by `make bounds`. Each comment is the simulated figure that the bound was set from.
stuck: {max: 0} # 0.00
goodput: {min: 97.08} # 97.58
tight: {min: 77.38} # 83.38
meanDelayH: {max: 0.93} # 0.81
largeMeanDelayH: {max: 6.08} # 5.07
evictionsPer100: {max: 20.07} # 17.45
