"""Copy this file into a checkout's trainers/ and add `import trainers.idapl_plus` to train.py."""

from idapl.plugin.registration import register

register("IDAPLPlus")
