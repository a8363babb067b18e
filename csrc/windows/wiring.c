#include "windows/wiring.h"

/* Pins in the order of the taps, before they are sorted by their links. */
typedef struct {
    rd_pin *pins;
    int *link_of_pin;
    rd_link *links;
    int pin_count, link_count;
    int *link_of_site;
    const int *site_of, *slots; /* of the source's neurons */
} draft;

static int32_t row_of(const rd_term *term, int neuron) {
    return term->fan_in * (term->taps ? term->kernel_of[neuron] : neuron);
}

static bool read_the_same(const rd_term *term, const int *neurons, int count) {
    for (int p = 1; p < count && term->taps; p++) {
        if (term->taps_of[neurons[p]] != term->taps_of[neurons[0]])
            return false;
    }
    return true;
}

static void add_taps(draft *d, const rd_term *term, int neuron, int partner, int32_t row) {
    const int32_t *taps = rd_taps_of(term, neuron);
    for (int j = 0; j < term->fan_in; j++) {
        int source = taps ? taps[j] : j;
        if (source < 0 || d->slots[source] < 0)
            continue;
        int *link = &d->link_of_site[d->site_of[source]];
        if (*link < 0) {
            *link = d->link_count++;
            d->links[*link] = (rd_link){.site = d->site_of[source]};
        }
        d->links[*link].count++;
        d->link_of_pin[d->pin_count] = *link;
        d->pins[d->pin_count++] = (rd_pin){(uint16_t)d->slots[source], (uint16_t)partner, row + j};
    }
}

static bool sort_pins(const draft *d, rd_lease *lease, rd_wiring *wiring) {
    rd_pin *pins = RD_LEASE(lease, d->pin_count, rd_pin);
    rd_link *links = wiring->links = RD_LEASE(lease, d->link_count, rd_link);
    wiring->link_count = d->link_count;
    for (int l = 0; l < d->link_count; l++)
        d->link_of_site[d->links[l].site] = -1;
    if (!pins || !links)
        return false;
    for (int l = 0; l < d->link_count; pins += d->links[l++].count)
        links[l] = (rd_link){d->links[l].site, 0, pins};
    for (int p = 0; p < d->pin_count; p++) {
        rd_link *link = &links[d->link_of_pin[p]];
        link->pins[link->count++] = d->pins[p];
    }
    return true;
}

static bool wire_term(rd_workspace *w, rd_hand *hand, rd_lease *lease, const rd_term *term,
                      const int *neurons, int count, const int *slots, rd_wiring *wiring) {
    bool is_full = count > 0 && read_the_same(term, neurons, count);
    size_t taps = (size_t)term->fan_in * (size_t)(is_full ? 1 : count);
    int first = w->model->layout[term->source].first;
    draft d = {.pins = RD_LEASE(&hand->scratch, taps, rd_pin),
               .link_of_pin = RD_LEASE(&hand->scratch, taps, int),
               .links = RD_LEASE(&hand->scratch, taps, rd_link),
               .link_of_site = hand->link_of,
               .site_of = w->map->site_of + first,
               .slots = slots + first};
    *wiring = (rd_wiring){.own = is_full ? RD_LEASE(lease, count, rd_pin) : NULL};
    if (!d.pins || !d.link_of_pin || !d.links || (is_full && !wiring->own))
        return false;
    for (int p = 0; p < count; p++) {
        if (is_full)
            wiring->own[wiring->own_count++] = (rd_pin){(uint16_t)p, 0, row_of(term, neurons[p])};
        else
            add_taps(&d, term, neurons[p], p, row_of(term, neurons[p]));
    }
    if (is_full)
        add_taps(&d, term, neurons[0], 0, 0);
    wiring->products = (double)d.pin_count * (is_full ? count : 1);
    return sort_pins(&d, lease, wiring);
}

rd_wiring *rd_wire(rd_workspace *w, rd_hand *hand, rd_lease *lease, int k, const int *neurons,
                   int count, const int *slots) {
    const rd_stage *stage = &w->model->stages[k];
    rd_wiring *wiring = RD_LEASE(lease, stage->term_count, rd_wiring);
    for (int t = 0; t < stage->term_count && wiring; t++) {
        if (!wire_term(w, hand, lease, &stage->terms[t], neurons, count, slots, &wiring[t]))
            return NULL;
    }
    return wiring;
}
