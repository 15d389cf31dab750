# Written by `make bounds`. Each comment is the simulated figure that the bound was set from.
stuck: {max: 0} # 0.00
goodput: {min: 97.04} # 97.54
tight: {min: 75.12} # 81.12
meanDelayH: {max: 1.01} # 0.88
largeMeanDelayH: {max: 6.13} # 5.11
evictionsPer100: {max: 19.67} # 17.10
