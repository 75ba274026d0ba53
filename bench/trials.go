package main

import "context"

// outcome is what one run of a job has measured. Its times are in milliseconds.
type outcome struct {
	rate, median, p99 float64
}

func timesOf(times []float64) outcome {
	return outcome{median: quantile(times, 0.5), p99: quantile(times, 0.99)}
}

func rateOf(o outcome) float64   { return o.rate }
func medianOf(o outcome) float64 { return o.median }
func p99Of(o outcome) float64    { return o.p99 }

// trials remembers each round of a job, so that several rows can show figures of the same runs.
type trials struct {
	run    func(context.Context) (outcome, error)
	rounds []outcome
}

// as returns a contender that reports one figure. It runs only the rounds that no other row has run.
func (t *trials) as(name string, pick func(outcome) float64) contender {
	round := 0
	return contender{name, func(ctx context.Context) (float64, error) {
		if round == len(t.rounds) {
			o, err := t.run(ctx)
			if err != nil {
				return 0, err
			}
			t.rounds = append(t.rounds, o)
		}
		value := pick(t.rounds[round])
		round++
		return value, nil
	}}
}
