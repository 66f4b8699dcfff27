// Package pipeline reads topics, transforms their records, and writes the results to other topics. This pipeline
// turns each order into an invoice:
//
//	orders := pipeline.From(serde.JSON[Order]())
//	invoices := pipeline.Map(orders, func(_ context.Context, r serde.Record[Order]) (Invoice, error) {
//		return Invoice{Order: r.Value.ID, Cents: r.Value.Cents}, nil
//	})
//	p := pipeline.To(invoices, pipeline.Sink[Invoice]{Topic: "invoices", Values: serde.JSON[Invoice]()})
//	summary, err := p.Run(ctx, cfg)
//
// [From] decodes the records of the config's topics into a [Stream]. [Map], [Filter] and [FlatMap] add steps. [To]
// ends the stream in a [Sink], which says where the output goes. [Pipeline.Run] runs the result as a consumer, and
// [Pipeline.Handler] returns it for a consumer that you start yourself.
//
// A pipeline is an ordinary handler. The consumer's config and failure policy apply to it, and a step may return any
// error that a handler can.
//
// By default each record is processed at least once, so a crash can repeat output. Set producer.transactional_id to
// make it exactly once.
//
// docs/pipelines.md is the guide.
package pipeline
