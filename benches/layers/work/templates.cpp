#include <iostream>
#include <map>
#include <random>
#include <string>
#include <vector>

int main()
{
    std::map<std::string, std::vector<double>> samples;
    std::mt19937 generator;
    for (std::string name; std::cin >> name;)
        samples[name].push_back(std::normal_distribution<>()(generator));
    std::cout << samples.size();
}
