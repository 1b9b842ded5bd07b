import os


def keep(secret):
    return b"-" * 300 + secret  # kept


def drop(secret):
    return len(b"-" * 400 + secret)  # dropped


secret = os.read(0, 16)
kept = keep(secret)
drop(secret)
