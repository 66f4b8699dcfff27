package child

// Order is what the workloads' values hold, for handlers that decode them.
type Order struct {
	ID       string `json:"id"`
	Customer int    `json:"customer"`
	Items    []struct {
		SKU      string  `json:"sku"`
		Name     string  `json:"name"`
		Quantity int     `json:"quantity"`
		Price    float64 `json:"price"`
	} `json:"items"`
	Note string `json:"note"`
}
