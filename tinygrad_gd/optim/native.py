"""Run many steps of a rule at a time, in native code."""


class Native:
    def __init__(self, run):
        self.run = run

    def advance(self, stop, take_step):
        while self.run.status is None and self.run.course.at.step < stop:
            take_step(self.run)

    def doubt(self):
        pass

    def confirm(self):
        pass
