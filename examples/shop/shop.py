FREE_FROM = 5000


def subtotal(prices):
    return sum(prices)


def discounted(cents, code):
    if code == "TEN":
        return cents - cents // 10
    return cents


def shipping(cents):
    if cents >= FREE_FROM:
        return 0
    return 495
