from co2_opinf.outcome import Outcome as Result
