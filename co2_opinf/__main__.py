"""``python -m co2_opinf`` is ``co2-opinf``."""

from co2_opinf.cli import main

if __name__ == "__main__":
    main(prog_name="co2-opinf")
