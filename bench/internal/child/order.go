package child

import "time"

// Order is what the workloads' values hold, for handlers that decode them.
type Order struct {
	ID       string    `json:"id"`
	Customer int       `json:"customer"`
	Placed   time.Time `json:"placed"`
	Address  struct {
		Street string `json:"street"`
		Zip    string `json:"zip"`
	} `json:"address"`
	Items []struct {
		SKU      string  `json:"sku"`
		Name     string  `json:"name"`
		Quantity int     `json:"quantity"`
		Price    float64 `json:"price"`
	} `json:"items"`
	Note string `json:"note"`
}
